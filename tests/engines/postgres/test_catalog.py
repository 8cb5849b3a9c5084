"""Names, keys, statistics, native queries, and noticing that a table has changed."""

from datetime import date
from decimal import Decimal

import pytest

from thalweg.errors import QueryError, SourceError, StaleCatalog


def test_names_follow_the_search_path_and_ignore_case(postgres, source, open_source):
    postgres.execute("""
        CREATE SCHEMA "Sales"; CREATE TABLE "Sales".t AS SELECT 1 AS x;
        CREATE TABLE t AS SELECT 2 AS x; CREATE TABLE "T" AS SELECT 3 AS x;
        CREATE TABLE "Only" AS SELECT 4 AS x;
        CREATE SCHEMA hidden; CREATE TABLE hidden.t (x int);
        REVOKE USAGE ON SCHEMA hidden FROM reader
    """)
    assert [source.rows(name) for name in ("t", "T", "only")] == [[(2,)], [(3,)], [(4,)]]
    assert source.rows(source.scan("T", schema="sales")) == [(1,)]
    assert source.table("t") is source.table("t")
    assert [source.table(*name) for name in [("t", "hidden"), ("u",), ("",), ("a\0",)]] == [
        None
    ] * 4
    assert source.table_names() == [(None, "Only"), (None, "T"), (None, "t"), ("Sales", "t")]
    other = open_source(postgres.url, settings={"search_path": '"Sales", public'})
    assert [other.rows("t"), other.rows("only")] == [[(1,)], [(4,)]]


@pytest.mark.parametrize("conforming", ["on", "off"])
def test_odd_names_stay_names(postgres, open_source, conforming):
    name = "a\"b'c\\ %s {0} $1; DROP--"
    quoted = postgres.quote(name)
    postgres.execute(f"""
        CREATE SCHEMA {quoted}; CREATE TABLE {quoted}.{quoted} ({quoted} numeric PRIMARY KEY);
        INSERT INTO {quoted}.{quoted} VALUES (1); ANALYZE {quoted}.{quoted};
        CREATE TABLE {"n" * 63} (x int)""")
    source = open_source(postgres.url, settings={"standard_conforming_strings": conforming})
    scan = source.scan(name, schema=name)
    assert source.rows(scan) == source.rows(scan, rows=1e6, cost=1) == [(1,)]
    assert scan.table.keys == ((name,),)
    assert source.table("n" * 63) and source.table("n" * 64) is None


def test_only_enforced_constraints_count(postgres, source):
    postgres.execute("""
        CREATE TABLE t (a int PRIMARY KEY, b int UNIQUE DEFERRABLE, c int, d text, e int, f int);
        CREATE UNIQUE INDEX ON t (c) WHERE c > 0;
        CREATE UNIQUE INDEX ON t (f, lower(d));
        CREATE UNIQUE INDEX ON t (e, c) INCLUDE (d);
        CREATE TABLE parent (a int PRIMARY KEY); CREATE TABLE child () INHERITS (parent);
        CREATE TABLE split (a int PRIMARY KEY) PARTITION BY HASH (a);
        CREATE TABLE piece PARTITION OF split FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE twice AS SELECT 1 AS a FROM generate_series(1, 2)""")
    with pytest.raises(Exception, match="could not create"):
        postgres.execute("CREATE UNIQUE INDEX CONCURRENTLY ON twice (a)")
    table = source.table("t")
    assert table.keys == (("a",), ("e", "c"))
    assert table.indexes == (("a",), ("b",), ("f",), ("e", "c"))
    assert [field.nullable for field in table.fields[:2]] == [False, True]
    assert source.table("parent").keys == source.table("twice").keys == ()
    assert source.table("parent").fields[0].nullable
    assert source.table("split").keys == (("a",),)


def test_statistics_are_python_values(postgres, source):
    postgres.execute("""
        CREATE TABLE t AS SELECT
            g AS id, (g % 4 * 0.5)::numeric(4,1) AS price, DATE '2020-01-01' + g AS day,
            chr(65 + g % 2 * 32 + g % 26) || g AS word, nullif(g % 2, 0)::text::char(3) AS flag
        FROM generate_series(1, 2000) AS g;
        UPDATE t SET day = 'infinity' WHERE id = 5; ANALYZE t""")
    table = source.table("t")
    id, price, day, word, flag = (field.statistics for field in table.fields)
    assert (table.rows, id.distinct, id.histogram[0], id.histogram[-1]) == (2000, 2000, 1, 2000)
    assert price.common == {Decimal(n) / 2: 0.25 for n in range(4)}
    assert day.histogram[0] == date(2020, 1, 2)
    assert len(word.histogram) > 50 and list(word.histogram) == sorted(word.histogram)
    assert (flag.common, flag.null_fraction) == ({"1": 0.5}, 0.5)


def test_row_counts_without_statistics(postgres, source):
    postgres.execute("""
        CREATE TABLE fresh WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 20000) AS x;
        CREATE TABLE tiny AS SELECT 1 AS x;
        CREATE VIEW v AS SELECT * FROM fresh UNION ALL SELECT * FROM fresh""")
    # Newer servers extend a file by many pages at once, and count the empty ones too.
    assert 15_000 < source.table("fresh").rows < 40_000
    assert 30_000 < source.table("v").rows < 80_000
    assert source.table("tiny").rows < 500


def test_native_queries(postgres, source):
    postgres.execute("CREATE TYPE e AS ENUM ('x'); CREATE TABLE t AS SELECT 1 AS a, 'x'::e AS b")
    table = source.native("SELECT a, b AS a, 1.5::numeric(3,1), to_tsvector('cats') FROM t -- end")
    assert [(field.name, field.type.name) for field in table.fields] == [
        ("a", "INTEGER"),
        ("a_1", "VARCHAR"),
        ("numeric", "DECIMAL(3,1)"),
        ("to_tsvector", "VARCHAR"),
    ]
    assert source.rows(source.scan(table)) == [(1, "x", Decimal("1.5"), "'cat':1")]
    assert source.rows(source.scan(source.native("VALUES (7);"))) == [(7,)]


def test_native_queries_cannot_write(postgres, open_source):
    postgres.execute("CREATE TABLE t AS SELECT 1 AS a; CREATE SEQUENCE s")
    admin = open_source(postgres.admin_url, settings={"transaction_read_only": "off"})
    for sql in [
        "DELETE FROM t",
        "DELETE FROM t RETURNING a",
        "WITH d AS (DELETE FROM t RETURNING a) SELECT * FROM d",
        "SELECT 1; COMMIT; DELETE FROM t",
        "SELECT 1) AS q; COMMIT; DELETE FROM t; SELECT * FROM (SELECT 1",
        "SELECT * INTO u FROM t",
        "COMMIT",
        "",
    ]:
        with pytest.raises(QueryError, match="one valid SELECT"):
            admin.native(sql)
    with pytest.raises(SourceError, match="read-only transaction"):
        admin.rows(admin.scan(admin.native("SELECT nextval('s')")))
    assert postgres.execute("SELECT a, nextval('s') FROM t") == [(1, 1)]


def test_changes_are_noticed(postgres, source):
    postgres.execute("""
        CREATE TYPE e AS ENUM ('a');
        CREATE TABLE t (id int PRIMARY KEY, x text NOT NULL, y e); INSERT INTO t VALUES (1, 'a')""")
    for change in [
        "ALTER TABLE t ALTER id TYPE bigint",
        'ALTER TABLE t ALTER x TYPE text COLLATE "C"',
        "ALTER TABLE t ALTER x DROP NOT NULL",
        "ALTER TABLE t DROP CONSTRAINT t_pkey",
        "ALTER TABLE t ADD z int",
        "ALTER TABLE t RENAME z TO w",
        "ALTER TABLE t DROP w",
        "ALTER TYPE e ADD VALUE 'b'",
        "CREATE TABLE child () INHERITS (t)",
        "REVOKE SELECT ON t FROM reader; GRANT SELECT (id) ON t TO reader",
        "DROP TABLE t CASCADE; CREATE TABLE t (id int)",
        "INSERT INTO t SELECT generate_series(1, 50000)",
        "ALTER TABLE t RENAME TO old; CREATE VIEW t AS SELECT 1 AS id",
        "CREATE SCHEMA reader; CREATE TABLE reader.t (id int)",
    ]:
        before = source.scan("t")
        postgres.execute(change)
        with pytest.raises(StaleCatalog):
            source.rows(before)
        assert source.table("t") is not before.table, change
        source.rows("t")


def test_writes_and_upkeep_are_not_changes(postgres, source):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY)")
    scan = source.scan("t")
    for statement in "INSERT INTO t VALUES (1)", "VACUUM (FREEZE, ANALYZE)", "VACUUM FULL t":
        postgres.execute(statement)
        assert source.rows(scan) == [(1,)]
