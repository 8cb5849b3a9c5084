import logging

import pytest

import thalweg


def test_show_lists_tables_as_queries_name_them(db):
    db.sql("CREATE VIEW v AS FROM people; CREATE TABLE t (a INT)")
    assert db.sql("SHOW TABLES").fetchall() == [("people",), ("shop.orders",), ("t",), ("v",)]
    assert db.sql("SHOW TABLES FROM shop").fetchall() == [("shop.orders",)]
    assert db.sql("SHOW TABLES FROM shop.main").fetchall() == [("shop.orders",)]
    assert db.sql("SHOW TABLES FROM shop.absent").fetchall() == []
    assert db.sql("SHOW DATABASES").fetchall() == [("people", "file"), ("shop", "sqlite")]
    with pytest.raises(thalweg.QueryError, match="Did you mean shop"):
        db.sql("SHOW TABLES FROM shpo")


@pytest.mark.parametrize("sql", ["DESCRIBE shop.orders", "desc orders", "SHOW shop.orders"])
def test_describe_gives_a_sources_constraints(db, sql):
    assert [row[:4] for row in db.sql(sql)] == [
        ("id", "BIGINT", "NO", "PRI"),
        ("customer", "BIGINT", "YES", None),
        ("note", "VARCHAR", "YES", None),
    ]


def test_describe_a_query_and_a_file(db):
    assert db.sql("DESCRIBE SELECT id / 2 AS h FROM shop.orders").fetchone()[:2] == ("h", "DOUBLE")
    assert [row[0] for row in db.sql("DESCRIBE people")] == ["id", "name"]


def test_attach_and_detach(db, shop_sources, tmp_path):
    (tmp_path / "odd.txt").write_text("1|x\n")
    db.sql(f"ATTACH '{tmp_path}/odd.txt' (delimiter '|', header false)")
    assert db.sql("FROM odd").fetchall() == [(1, "x")]
    attach = (
        f"'{shop_sources['shop']}' AS b (TYPE sqlite, READ_ONLY, types {{'orders.id': 'TEXT'}})"
    )
    db.sql(f"ATTACH {attach}; ATTACH IF NOT EXISTS {attach}")
    assert db.sql("SELECT max(id) FROM b.orders").fetchall() == [("999",)]
    with pytest.raises(thalweg.QueryError, match="already attached"):
        db.sql(f"ATTACH {attach}")
    db.sql("DETACH b; DETACH IF EXISTS b")
    assert "b" not in db.sources
    with pytest.raises(thalweg.QueryError, match="no source named b"):
        db.sql("DETACH b")


def test_explain_runs_the_query_only_with_analyze(db):
    sql = "SELECT count(*) FROM shop.orders WHERE id < ?"
    assert db.sql(f"EXPLAIN {sql}", [5]).fetchone()[1] == str(db.explain(sql, [5]))
    assert "moved" in db.sql(f"EXPLAIN ANALYZE {sql}", [5]).fetchone()[1]
    with pytest.raises(thalweg.QueryError, match="Only a single query"):
        db.sql("EXPLAIN ANALYZE CREATE TABLE shop.t AS SELECT 1")


def test_the_time_zone_reaches_the_sources(postgres):
    postgres.execute("CREATE TABLE e AS SELECT timestamptz '2024-01-01 20:00+00' AS seen")
    with thalweg.connect({"pg": postgres.url}, time_zone="UTC", pushdown="most") as db:
        db.sql("CREATE VIEW v AS SELECT seen::DATE::VARCHAR FROM e WHERE seen > '2024-01-01 21:00'")
        assert db.sql("FROM v").fetchall() == []
        db.sql("SET TimeZone = 'Asia/Tokyo'")
        assert db.sql("FROM v").fetchall() == [("2024-01-02",)]
        native = "FROM native('pg', 'SELECT seen::text FROM e')"
        assert db.sql("SHOW TimeZone").fetchall() == [("Asia/Tokyo",)]
        assert db.sql(native).fetchall() == [("2024-01-02 05:00:00+09",)]


def test_settings_and_connections_are_chosen_per_source(postgres):
    source = thalweg.Database(postgres.url, settings={"work_mem": "7MB"}, max_connections=1)
    assert "s3cret" not in repr(source)
    with thalweg.connect({"pg": source}) as db:
        native = "FROM native('pg', 'SELECT current_setting(''work_mem'')')"
        assert db.sql(native).fetchall() == [("7MB",)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SET default_null_order = 'nulls_first'", "cannot be set"),
        ("SET TimeZone = 'Nowhere'", "Unknown TimeZone"),
        ("COMMIT", "no transaction to commit"),
        ("USE shop", "USE is not supported"),
        ("INSTALL httpfs", "INSTALL is not supported"),
        ("INSERT INTO peple VALUES (1)", "Did you mean people"),
        ("ATTACH 'host=db' AS x (TYPE mysql)", "as a URL"),
        ("ATTACH shop", "Expected a string"),
        ("-- only this", "no SQL"),
        ("CREATE TABLE t (a INT)\0", "NUL"),
        ("SELECT '\ud800'", "not UTF-8"),
    ],
)
def test_refusals(db, sql, message):
    with pytest.raises(thalweg.QueryError, match=message):
        db.sql(sql)


def test_a_script_is_checked_before_any_of_it_runs(db):
    with pytest.raises(thalweg.QueryError, match="LINE 2"):
        db.sql("CREATE TABLE t (a INT);\nSELEC 1")
    assert "t" not in db.tables()


def test_named_parameters_serve_a_whole_script(db):
    script = "CREATE TABLE t AS SELECT $a AS a; /* ; */ SELECT a + $b, ';é' FROM t; -- end"
    assert db.sql(script, {"a": 1, "b": 2}).fetchall() == [(3, ";é")]


@pytest.mark.parametrize(
    ("sql", "line", "marked", "suggestion"),
    [
        ("SELECT id,\n  custmer FROM shop.orders", 2, "custmer", "customer"),
        ("SELECT 1;\n\nSELECT 'é',\tnmae FROM people", 3, "nmae", "name"),
        ("SELECT ordrs FROM shop.ordrs", 1, "shop.ordrs", "shop.orders"),
        ("SELECT lenght(note)\nFROM orders", 1, "lenght(note)", "length"),
        ("CREATE TABLE t AS\nSELECT id,\nnot_e FROM shop.orders", 3, "not_e", "note"),
        ("UPDATE kept\nSET a = 1\nWHERE aa = 2", 3, "aa", '"a"'),
        (f"SELECT {'1 + ' * 60}nme{' + 1' * 60} FROM people", 1, "nme", "name"),
        ("SELECT id FROM people WHERE id IN (\nSELECT id FROM orders, people)", 2, "id", "Ambig"),
        ("SELECT 'http://a:1', 'b@c' FROM people WHERE id_key=1", 1, "id_key", '"id"'),
        ("EXPLAIN ANALYZE SELECT nte FROM orders", 1, "nte", "note"),
        ("SELECT 1\nFROM people WHERE ORDER BY 1", 2, "ORDER", "syntax error"),
    ],
)
def test_an_error_points_at_its_place(db, sql, line, marked, suggestion):
    db.sql("CREATE TABLE kept (a INT)")
    with pytest.raises(thalweg.QueryError) as raised:
        db.sql(sql)
    message, _, pointer = str(raised.value).partition(f"\n\nLINE {line}: ")
    assert suggestion in message
    excerpt, marks = f"LINE {line}: {pointer}".split("\n")
    assert excerpt[marks.index("^") : len(marks)] == marked


@pytest.mark.parametrize(
    "sql",
    [
        "ATTACH 'postgresql://me:hunter2@127.0.0.1:1/x' AS x (nonsense 1)",
        "ATTACH 'postgresql://me:hunter2@127.0.0.1:1/x AS x",
        "ATACH 'postgresql://me:hunter2@127.0.0.1:1/x' AS x",
        "ATACH 's3://lake' AS x (storage_options {'secret_key': 'hunter2'})",
        "ATACH 'postgresql:///x?user=me&password=hunter2' AS x",
        "ATTACH 'host=x pasword=hunter2' AS x",
        "ATTACH 'unknown://me:hunter2@127.0.0.1:1/x' AS x; FROM x",
    ],
)
def test_no_password_is_shown_or_logged(db, sql, caplog):
    with caplog.at_level(logging.DEBUG, "thalweg"), pytest.raises(thalweg.Error) as raised:
        db.sql(sql)
    assert "hunter2" not in str(raised.value) + caplog.text + repr(db)


def test_transfers_are_logged_and_sql_only_when_debugging(db, caplog):
    for level, has_sql in ((logging.INFO, False), (logging.DEBUG, True)):
        with caplog.at_level(level, "thalweg"):
            db.sql("SELECT id FROM shop.orders WHERE id <= 3").fetchall()
        assert "shop: fetch, 3 rows" in caplog.text
        assert ("SELECT" in caplog.text) == has_sql


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ("shop.sqlite", {}, "Give each source a name"),
        ({"memory": "a.csv"}, {}, "reserved"),
        ({"a": thalweg.Database("a.csv")}, {}, "neither the URL"),
        ({"a": thalweg.Database("a.db", max_connections=0)}, {}, "at least 1"),
        ({}, {"timezone": "UTC"}, "Did you mean time_zone"),
        ({}, {"timeout": "5"}, "timeout must be a number"),
    ],
)
def test_connect_refuses(sources, options, message):
    with pytest.raises(thalweg.Error, match=message):
        thalweg.connect(sources, **options)


@pytest.mark.parametrize("view", ["information_schema.columns", "pg_class", "sqlite_master"])
def test_a_system_view_that_would_list_the_wrong_tables_is_refused(db, view):
    with pytest.raises(thalweg.QueryError, match="Use SHOW TABLES"):
        db.sql(f"FROM {view}")


def test_a_view_that_is_gone_is_dropped_only_with_if_exists(db):
    db.sql("CREATE VIEW v AS SELECT 1; DROP VIEW v; DROP VIEW IF EXISTS v")
    with pytest.raises(thalweg.QueryError, match=r"\bv\b"):
        db.sql("DROP VIEW v")
