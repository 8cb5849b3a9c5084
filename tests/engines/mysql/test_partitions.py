"""Many keys are not sought in the index of every partition."""

import pytest

import thalweg
from thalweg.engines.mysql import MySqlEngine

ROWS, PARTS = 2_000, 50


@pytest.fixture(scope="module")
def mysql(module_database):
    database = module_database("mysql")
    database.execute(
        f"CREATE TABLE t (id int, k int, KEY (id), KEY (k))"
        f" PARTITION BY HASH (id) PARTITIONS {PARTS}"
    )
    database.execute(f"INSERT INTO t VALUES {', '.join(f'({n}, {n})' for n in range(ROWS))}")
    database.execute("ANALYZE TABLE t")
    database.execute(
        "CREATE TABLE nested (day date, id int) PARTITION BY RANGE (year(day))"
        " SUBPARTITION BY KEY (id) SUBPARTITIONS 3"
        " (PARTITION old VALUES LESS THAN (2000), PARTITION new VALUES LESS THAN MAXVALUE)"
    )
    return database


def test_the_catalog_counts_partitions(mysql):
    engine = MySqlEngine("my", mysql.url)
    tables = [engine.table("t"), engine.table("nested")]
    engine.close()
    assert [(table.partitions, dict(table.partition_keys)) for table in tables] == [
        (PARTS, {"id": PARTS}),
        (6, {"day": 2, "id": 3}),
    ]


@pytest.mark.parametrize(
    ("column", "count", "is_hidden"), [("k", 5, False), ("k", 600, True), ("id", 600, False)]
)
def test_only_many_keys_that_prune_nothing_are_hidden_from_indexes(mysql, column, count, is_hidden):
    keys = range(0, 3 * count, 3)
    with thalweg.connect({"my": mysql.url}, pushdown="most") as db:
        result = db.sql(f"SELECT id FROM my.t WHERE {column} IN ({', '.join(map(str, keys))})")
        assert sorted(result.fetchall()) == [(key,) for key in keys]
    [sql] = [sql for record in result.stats.transfers for sql in record.statements]
    assert ("IS TRUE" in sql) == is_hidden
