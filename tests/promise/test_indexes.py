"""Being exact does not cost the index: each server explains the SQL that it was really sent."""

import re

import pytest

import thalweg

PEOPLE = """
    SELECT i AS id, 'Name' || i AS name, 'e' || i % 200 AS e,
        printf('%08x-0000-4000-8000-00000000000a', i)::UUID AS u,
        'Mail' || i || '@x' AS ci, 'Mail' || i || '@x' AS email,
        '{"k": "v' || i || '", "a": {"b": "w' || i || '"},'
            || ' "c": {"d": "x' || i || '"}}' AS doc, doc AS tags,
        TIMESTAMP '2000-01-01' + to_hours(i * 11) AS ts, ts::DATE AS day, ts::TIMESTAMPTZ AS tz,
        repeat('x', 60) AS filler
    FROM range(20000) t(i)"""
LABELS = ", ".join(f"'e{i}'" for i in range(200))
SETUP = {
    "postgres": f"""
        CREATE EXTENSION citext; CREATE TYPE label AS ENUM ({LABELS});
        ALTER TABLE p ALTER e TYPE label USING e::label, ALTER ci TYPE citext,
            ALTER u TYPE uuid USING u::uuid,
            ALTER doc TYPE jsonb USING doc::jsonb, ALTER tags TYPE jsonb USING tags::jsonb;
        CREATE INDEX ON p (lower(email)); CREATE INDEX ON p ((doc ->> 'k'));
        CREATE INDEX ON p ((doc -> 'a' ->> 'b')); CREATE INDEX ON p USING gin (tags);
        CREATE INDEX ON p ((doc #>> '{{c,d}}')); CREATE VIEW v AS TABLE p; ANALYZE p""",
    "mysql": f"ALTER TABLE p MODIFY e ENUM({LABELS}), MODIFY u UUID; ANALYZE TABLE p",
    "sqlite": "ANALYZE",
}
UUIDS = [f"0000000{i}-0000-4000-8000-00000000000a" for i in (7, 8)]
EVERYWHERE = {
    "id": ["7", "8"],
    "name": ["'Name7'", "'name8'"],
    "u": [f"'{u}'::UUID" for u in UUIDS],
    "e": ["'e7'", "'E8'", "'no label'"],
    "id::text": ["'7'", "'08'", "'x'"],
    "u::text": [f"'{UUIDS[0]}'", f"'{UUIDS[1].upper()}'", "'x'"],
}
IN_POSTGRES = {
    "ci": ["'Mail7@x'", "'mail8@x'"],
    "e::text": ["'e7'", "'no label'"],
    "ci::text": ["'Mail7@x'", "'mail8@x'"],
    "lower(email)": ["'mail7@x'", "'Mail8@x'"],
    "doc->>'k'": ["'v7'", "'V8'"],
    "doc->>'$.a.b'": ["'w7'", "'v8'"],
    "doc->'a'->>'b'": ["'w7'", "'v8'"],
    "json_extract_string(doc, '$.k')": ["'v7'", "'V8'"],
    "doc->>'$.c.d'": ["'x7'", "'v8'"],
    "tags->>'k'": ["'v7'", "'V8'"],
}
KEYS = EVERYWHERE | IN_POSTGRES
FORMS = {
    "equal": "FROM src.p WHERE ({operand}) = {first}",
    "in": "FROM src.p WHERE ({operand}) IN ({keys})",
    "join": "FROM (VALUES {rows}) w(key) JOIN src.p ON ({operand}) = key",
    "subquery": "FROM src.p WHERE ({operand}) IN (VALUES {rows})",
}
PERIODS = [
    "{}::DATE = '2010-03-14'",
    "{}::DATE BETWEEN '2010-03-13' AND '2010-03-15'",
    "{}::DATE > '2025-01-01'",
    "{}::DATE IN ('2010-03-14', '2011-11-06')",
    "date({}) = '2010-03-14'",
    "date_trunc('month', {})::DATE = '2010-11-01'",
    "strftime({}, '%Y-%m') = '2010-11'",
    "year({}) = 2010",
    "extract(year FROM {}) = 2010",
    "date_trunc('month', {}) = '2010-11-01'",
    "date_trunc('day', {}) < DATE '2000-01-09'",
]
ENGINES = list(SETUP)


def load(pair, engine):
    pair.oracle.execute("SET TimeZone = 'UTC'")
    pair.load("p", PEOPLE, primary_key=["id"], indexes=["name", "u", "e", "ci", "ts", "day", "tz"])
    pair.database.execute(SETUP[engine])
    pair.oracle.execute("CREATE VIEW src.v AS FROM src.p")
    pair.connect("America/New_York", {"p.u": "UUID"} if engine == "sqlite" else None)


@pytest.fixture
def people(pair_on):
    return lambda engine: pair_on(engine, load)


def assert_indexed(pair, engine, sql):
    statements = pair.sent(sql)
    assert statements
    for statement in statements:
        plan, indexed = EXPLAINERS[engine](pair.database, statement)
        assert indexed, f"{statement}\n{plan}"


def explain_postgres(database, statement):
    plan = str(database.execute(f"EXPLAIN {statement}"))
    return plan, "Index Cond" in plan and "Seq Scan" not in plan


def explain_mysql(database, statement):
    plan = database.execute(f"EXPLAIN {statement}")
    ways = {way for _, _, table, way, *_ in plan if table and not table.startswith("<")}
    return plan, bool(ways & {"const", "eq_ref", "ref", "range"})


def explain_sqlite(database, statement):
    connection = database.connect()
    for name in set(re.findall(r"thalweg_\w+(?=\()", statement)):
        connection.create_function(name, -1, print, deterministic=True)
    plan = str(connection.execute(f"EXPLAIN QUERY PLAN {statement}").fetchall())
    connection.close()
    return plan, bool(re.search(r"SEARCH \S+ USING (INTEGER PRIMARY|(COVERING )?INDEX p_)", plan))


EXPLAINERS = {"postgres": explain_postgres, "mysql": explain_mysql, "sqlite": explain_sqlite}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("engine", "operand"),
    [(e, key) for e in ENGINES for key in EVERYWHERE] + [("postgres", key) for key in IN_POSTGRES],
)
def test_keys(people, engine, operand, form):
    keys = KEYS[operand]
    rows = ", ".join(f"({key})" for key in keys)
    source = FORMS[form].format(operand=operand, first=keys[0], keys=", ".join(keys), rows=rows)
    pair, sql = people(engine), f"SELECT id, filler {source}"
    assert pair.oracle.sql(sql).fetchall()
    assert_indexed(pair, engine, sql)


@pytest.mark.parametrize("operand", ["ci", "e", "u::text", "tags->>'k'"])
def test_keys_through_a_view(people, operand):
    sql = f"SELECT id, filler FROM src.v WHERE ({operand}) IN ({', '.join(KEYS[operand])})"
    assert_indexed(people("postgres"), "postgres", sql)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("column", "key"), [("n", "1500"), ("s", "'1500'")])
def test_a_sqlite_column_with_no_type(sqlite, column, key, form):
    """The last row holds each key as a value of the other kind."""
    sqlite.execute("""
        CREATE TABLE p (id INT, n, s); CREATE INDEX p_n ON p (n); CREATE INDEX p_s ON p (s);
        WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r LIMIT 20000)
        INSERT INTO p SELECT i, i, iif(i = 1500, '', 's') || i FROM r;
        INSERT INTO p VALUES (0, '1500', 1500)""")
    source = FORMS[form].format(operand=column, first=key, keys=key, rows=f"({key})")
    with thalweg.connect({"src": sqlite.url}) as db:
        result = db.sql(f"SELECT id {source}")
        assert sorted(result.fetchall()) == [(0,), (1500,)]
    [[statement]] = (t.statements for t in result.stats.transfers if t.statements)
    plan, indexed = explain_sqlite(sqlite, statement)
    assert indexed, plan


@pytest.mark.parametrize("period", PERIODS)
@pytest.mark.parametrize("column", ["day", "ts", "tz"])
@pytest.mark.parametrize("engine", ENGINES)
def test_periods(people, engine, column, period):
    sql = f"SELECT id, filler FROM src.p WHERE {period.format(column)}"
    assert_indexed(people(engine), engine, sql)


@pytest.mark.parametrize(
    "condition",
    [
        "tz BETWEEN now() - INTERVAL 7 DAY AND now()",
        "ts BETWEEN now() - INTERVAL 7 DAY AND now()",
        "day = current_date - 1",
        "tz::DATE = current_date",
        "date_trunc('month', ts) = date_trunc('month', current_date)",
        "year(day) = year(now())",
    ],
)
@pytest.mark.parametrize("engine", ENGINES)
def test_the_present(people, engine, condition):
    assert_indexed(people(engine), engine, f"SELECT id, filler FROM src.p WHERE {condition}")
