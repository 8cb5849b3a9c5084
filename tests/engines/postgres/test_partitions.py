"""Keys prune partitions and use their indexes, and many keys are not copied to each."""

import re
from datetime import date, timedelta
from math import inf

import duckdb
import pyarrow as pa
import pytest

import thalweg
from thalweg.engines.postgres.profile import WORK
from thalweg.execution import key_bounds
from thalweg.optimizer.costs import EagerCosts

ROWS, PARTS = 8_000, 40
SELECT = f"""
SELECT i::int4 AS id, i * 7 % {ROWS} AS k, nullif(i % 3000, 5) AS u, 'w' || i AS word,
    DATE '2000-01-01' + i::int4 AS day, md5(i::text)::uuid AS token,
    (i / 4.0)::numeric(9, 2) AS price, i % {PARTS} AS region
FROM generate_series(0::int8, {ROWS - 1}) AS g (i)"""
STEP = ROWS // PARTS
LAYOUTS = {
    "HASH (id)": lambda n: f"WITH (MODULUS {PARTS}, REMAINDER {n})",
    "RANGE (id)": lambda n: f"FROM ({n * STEP}) TO ({(n + 1) * STEP})",
    "LIST (region)": lambda n: f"IN ({n})",
}
TABLES = ["hashed", "ranged", "listed", "parent", "over_hashed", "branches"]


def partitioned(name, layout, indexed=("id", "k")):
    yield f"CREATE TABLE {name} (LIKE plain) PARTITION BY {layout}"
    for n in range(PARTS):
        yield f"CREATE TABLE {name}_{n} PARTITION OF {name} FOR VALUES {LAYOUTS[layout](n)}"
    yield f"INSERT INTO {name} TABLE plain"
    yield from (f"CREATE INDEX ON {name} ({column})" for column in indexed)


@pytest.fixture(scope="module")
def postgres(postgres_server):
    database = postgres_server.create_database()
    script = [
        f"CREATE TABLE plain AS {SELECT}",
        *partitioned("hashed", "HASH (id)"),
        *partitioned("ranged", "RANGE (id)"),
        *partitioned("listed", "LIST (region)"),
        *partitioned("huge", "HASH (id)", ("id", "k", "word", "day", "token", "price")),
        "CREATE TABLE parent (LIKE plain)",
        *(f"CREATE TABLE child_{n} () INHERITS (parent)" for n in range(PARTS)),
        *(f"INSERT INTO child_{n} TABLE listed_{n}" for n in range(PARTS)),
        "CREATE VIEW over_hashed AS TABLE hashed",
        f"CREATE VIEW branches AS {' UNION ALL '.join(f'TABLE ranged_{n}' for n in range(PARTS))}",
        "CREATE TABLE nested (region int, id int) PARTITION BY LIST (region)",
        *(
            f"CREATE TABLE n{n} PARTITION OF nested FOR VALUES IN ({n}) PARTITION BY HASH (id)"
            for n in range(2)
        ),
        *(
            f"CREATE TABLE n{n}_{m} PARTITION OF n{n} FOR VALUES WITH (MODULUS 3, REMAINDER {m})"
            for n in range(2)
            for m in range(3)
        ),
        *(f"ALTER TABLE huge_{n} SET (autovacuum_enabled = false)" for n in range(PARTS)),
        "ANALYZE",
        "UPDATE pg_class SET reltuples = reltuples * 1e5 WHERE relname ~ '^huge(_[0-9]+)?$'",
    ]
    database.execute(";".join(script))
    yield database
    postgres_server.drop_database(database.name)


@pytest.fixture(autouse=True)
def keys_stay_keys(monkeypatch):
    """These tables are small, so their keys leave no gaps, and would go as one range."""
    monkeypatch.setattr(key_bounds, "_DENSE", inf)


class KeysOnly(EagerCosts):
    def ship(self, engine, rows, columns):
        return inf


@pytest.fixture(scope="module")
def ask(postgres):
    """Checks a query's answer, and gives the nodes of the server's plans for it."""
    with (
        thalweg.connect({"pg": postgres.url}, cost_model=KeysOnly) as sending_keys,
        thalweg.connect({"pg": postgres.url}, cost_model=EagerCosts) as shipping,
        duckdb.connect() as oracle,
    ):
        oracle.execute(f"CREATE TABLE t AS {SELECT}")

        def ask(table, query, numbers=(), ships=False):
            db = shipping if ships else sending_keys
            oracle.register("numbers", pa.table({"n": pa.array(numbers, pa.int64())}))
            keys = oracle.sql("FROM numbers LEFT JOIN t ON id = n").to_arrow_table()
            db.register("keys", keys)
            oracle.register("keys", keys)
            result = db.sql(query.format(t=f"pg.{table}"))
            expected = oracle.sql(query.format(t="t")).fetchall()
            assert sorted(result.fetchall(), key=repr) == sorted(expected, key=repr)
            explain = "EXPLAIN (ANALYZE, FORMAT JSON)"
            sent = [sql for record in result.stats.records for sql in record.statements]
            plans = [postgres.execute(f"{explain} {s}") for s in sent if f'"{table}"' in s]
            return [node for [(plan,)] in plans for node in nodes(plan[0]["Plan"])]

        yield ask


def nodes(node):
    yield node
    for child in node.get("Plans", ()):
        yield from nodes(child)


def scans(plan):
    return [node for node in plan if "Relation Name" in node]


def copies(plan):
    """How many nodes hold a long list."""
    conditions = (f"{node.get('Filter')} {node.get('Index Cond')}" for node in plan)
    return sum(bool(re.search(r"(ANY|ALL) \('[^']{1000}", text)) for text in conditions)


def listed(values):
    return ", ".join(map(str, values))


@pytest.mark.parametrize(
    ("name", "partitions", "keys"),
    [
        ("plain", 1, {}),
        ("hashed", PARTS, {"id": PARTS}),
        ("listed", PARTS, {"region": PARTS}),
        ("nested", 6, {"region": 2, "id": 3}),
        ("parent", PARTS + 1, {}),
        ("over_hashed", PARTS, {}),
        ("branches", PARTS, {}),
    ],
)
def test_the_catalog_counts_partitions(source, name, partitions, keys):
    table = source.table(name)
    assert (table.partitions, dict(table.partition_keys)) == (partitions, keys)


MANY = [*range(0, 2_000, 3), 3, None, 2**40]
WORDS = [f"w{n}" for n in range(700)]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT t.word FROM {t} t JOIN keys ON t.id = n",
        "SELECT word FROM {t} WHERE u IN (SELECT n FROM keys) AND region < 30",
        "SELECT t.id FROM {t} t JOIN keys USING (k, word)",
        f"SELECT word FROM {{t}} WHERE k IN ({listed(range(700))}, 5, NULL)",
        f"SELECT id FROM {{t}} WHERE word IN ({listed(map(repr, WORDS))}, 'a\"\\')",
        f"SELECT count(*) FROM {{t}} WHERE u NOT IN ({listed(range(700))}) OR id = 5",
    ],
    ids=["join", "membership", "two columns", "list", "texts", "negated list"],
)
def test_many_keys_are_not_copied_to_each_partition(ask, table, query):
    assert copies(ask(table, query, MANY)) in (0, 1)


def test_the_extremes_of_many_keys_prune_ranges(ask):
    plan = ask("ranged", f"SELECT word FROM {{t}} WHERE id IN ({listed(range(2 * STEP))})")
    assert (len(scans(plan)), copies(plan)) == (2, 1)


def test_hash_partitions_are_given_no_range(ask):
    plan = ask("hashed", f"SELECT word FROM {{t}} WHERE id IN ({listed(range(2 * STEP))})")
    assert not any("Filter" in node or "Index Cond" in node for node in scans(plan))


def test_other_conditions_still_prune(ask):
    query = f"SELECT word FROM {{t}} WHERE k IN ({listed(range(700))}) AND region IN (1, 2)"
    assert len(scans(ask("listed", query))) == 2


@pytest.mark.parametrize("table", ["hashed", "ranged", "over_hashed"])
def test_few_keys_prune(ask, table):
    assert len(scans(ask(table, "SELECT word FROM {t} WHERE id IN (1, 7000)"))) <= 2


def test_few_keys_use_another_index(ask):
    plan = ask("huge", "SELECT word FROM {t} WHERE k IN (1, 7000)")
    assert sum("Index Cond" in node for node in plan) == PARTS


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT word FROM {{t}} WHERE id IN ({listed(range(7_000))}, 5, NULL)",
        "SELECT t.word FROM {t} t JOIN keys ON t.id = n",
        "SELECT sum(t.k * keys.k) FROM {t} t JOIN keys ON t.id = n",
    ],
    ids=["list", "join", "shipped rows"],
)
def test_each_of_many_partition_keys_probes_one_partition(ask, query):
    plan = ask("huge", query, range(7_000), ships="sum" in query)
    assert sum(node["Actual Loops"] for node in scans(plan)) == 7_000
    assert copies(plan) <= 2


@pytest.mark.parametrize("column", ["k", "word", "day", "token", "price"])
def test_many_keys_of_any_type_join_a_huge_table(ask, column):
    key = "token::UUID" if column == "token" else column
    query = f"SELECT id FROM {{t}} WHERE {column} IN (SELECT {key} FROM keys)"
    assert copies(ask("huge", query, range(7_000))) == 1


def test_a_long_list_of_dates_joins_a_huge_table(ask):
    days = listed(f"'{date(2000, 1, 1) + timedelta(n)}'" for n in range(7_000))
    assert copies(ask("huge", f"SELECT id FROM {{t}} WHERE day IN ({days})")) == 1


def test_the_server_knows_how_many_shipped_keys_a_semi_join_has(ask):
    query = "SELECT count(*) FROM {t} WHERE k IN (SELECT n FROM keys)"
    plan = ask("hashed", query, [*range(3_000), 5, None], ships=True)
    assert {node["Actual Loops"] for node in scans(plan)} == {1}
    assert all(node["Plan Rows"] >= 3_000 for node in plan if node.get("Strategy") == "Hashed")


def test_a_probe_costs_more_for_each_partition_that_it_visits(postgres):
    def cost(column):
        query = f"SELECT t.word FROM pg.huge t JOIN range(400) r (n) ON t.{column} = n * 20"
        return db.explain(query).cost

    with thalweg.connect({"pg": postgres.url}) as db:
        assert cost("k") - cost("id") > 400 * PARTS * WORK.lookup / 8  # over up to four workers
