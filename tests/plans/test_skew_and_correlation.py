"""Estimates on forum data in each kind of source: skewed keys, and dates that move together."""

import json
import re
from itertools import permutations

import duckdb
import pytest

import thalweg
from thalweg import DeclaredDatabase, DeclaredTable, Statistics
from thalweg.engines.postgres.driver.connection import PostgresConnection
from thalweg.engines.sql import key_rows


def busy_user(salt):
    """The same few users write much of everything. Their ids are scattered."""
    return f"floor(pow(10000, hash(i, {salt}) % 100000 / 100000))::BIGINT * 7919 % 10000"


TABLES = {
    "users": """SELECT i * 7919 % 10000 AS id, (hash(i) % 50)::INT AS city,
        100000 // (i + 1) AS reputation FROM range(10000) t(i) ORDER BY id""",
    "posts": f"""SELECT i AS id, {busy_user(1)} AS user_id, (hash(i, 2) % 1000)::INT AS score,
        DATE '2020-01-01' + (i // 40)::INT AS created,
        created + (hash(i, 3) % 5)::INT AS edited, edited + (hash(i, 4) % 5)::INT AS closed,
        'secret ' || CASE WHEN i % 50 = 0 THEN 'rare' ELSE 'usual' END || i AS title
        FROM range(60000) t(i)""",
    "comments": f"""SELECT i AS id, CASE WHEN i % 3 > 0 THEN {busy_user(5)} END AS user_id,
        (hash(i, 6) % 1000)::INT AS score FROM range(40000) t(i)""",
    "badges": f"SELECT i AS id, ({busy_user(7)})::INT AS user_id FROM range(10000) t(i)",
    "fans": f"SELECT i AS id, ({busy_user(8)} + 1) % 10000 AS user_id FROM range(10000) t(i)",
}
ENGINES = ["postgres", "mysql", "sqlite"]
LAYOUTS = {
    **{engine: dict.fromkeys(TABLES, engine) for engine in ENGINES},
    "mixed": dict(zip(TABLES, ["sqlite", "postgres", "file", "mysql", "frame"], strict=True)),
    "local": dict(zip(TABLES, ["file", "frame", "mysql", "file", "frame"], strict=True)),
}
BUSIEST = "(VALUES (7919), (5838), (3757)) v(user_id)"
PAIRS = "users u JOIN posts p ON p.user_id = u.id JOIN badges b ON b.user_id = u.id"
LATE = "created >= '2023-09-01' AND edited >= '2023-09-01' AND closed >= '2023-09-01'"
MONTH = "BETWEEN '2022-03-01' AND '2022-04-15'"
GREATEST_ERRORS = {
    "posts JOIN comments USING (user_id)": 1.5,
    "posts a JOIN posts b USING (user_id)": 1.5,
    "posts JOIN fans USING (user_id)": 3,  # each side is skewed, towards other users
    "posts JOIN comments USING (user_id) JOIN badges USING (user_id)": 2,
    PAIRS: 1.5,
    "posts p JOIN comments c USING (user_id) JOIN badges USING (user_id)"
    " JOIN users u ON u.id = user_id WHERE p.score < 100 AND c.score < 500": 2.5,
    "users u JOIN comments c ON c.user_id = u.id": 1.2,
    f"{PAIRS} WHERE reputation > 2000": 1.5,  # 49 users, who are the busy ones
    f"{PAIRS} WHERE reputation < 1000": 4,
    "users u JOIN posts p ON p.user_id = u.id WHERE reputation > 2000": 1.5,
    "posts WHERE user_id IN (SELECT id FROM users WHERE reputation > 2000)": 1.5,
    "posts LEFT JOIN comments USING (user_id)": 1.5,
    "posts JOIN badges USING (user_id) WHERE user_id <> 7919": 1.5,
    "posts JOIN badges USING (user_id) WHERE user_id < 7000": 1.5,
    "posts JOIN badges USING (user_id) WHERE user_id = 7919": 1.5,
    f"posts JOIN {BUSIEST} USING (user_id)": 1.5,
    "posts JOIN busiest USING (user_id)": 1.5,
    "posts JOIN (SELECT user_id, max(id) FROM badges WHERE id < 200 GROUP BY 1) USING (user_id)": 2,
    "posts WHERE user_id IN (SELECT user_id FROM comments WHERE score < 5)": 1.5,
    "posts WHERE user_id IN (SELECT id FROM users WHERE city < 25)": 1.5,
    f"posts WHERE {LATE}": 1.3,
    f"posts WHERE created {MONTH} AND edited {MONTH} AND closed {MONTH}": 1.5,
    "posts WHERE created >= '2023-01-01' AND score < 300": 1.3,
    "posts WHERE closed > created + 6": 1.3,
    "posts WHERE levenshtein(substr(title, 8, 4), 'rare') = 0": 2.5,
    "posts WHERE created >= '2023-01-01' AND damerau_levenshtein(closed::TEXT, '2023') < 7": 1.3,
}


@pytest.fixture(scope="module")
def oracle():
    connection = duckdb.connect()
    for name, sql in TABLES.items():
        connection.execute(f"CREATE TABLE {name} AS {sql}")
    connection.execute(f"CREATE TABLE busiest AS FROM {BUSIEST}")
    return connection


@pytest.fixture(scope="module")
def urls(module_database, oracle):
    for engine in ENGINES:
        for name in TABLES:
            indexes = [] if name == "users" else ["user_id"]
            rows = oracle.table(name).to_arrow_table()
            module_database(engine).load(name, rows, ["id"], indexes)
    return {engine: module_database(engine).url for engine in ENGINES}


@pytest.fixture(scope="module", params=LAYOUTS)
def db(request, urls, oracle, tmp_path_factory):
    with thalweg.connect({f"in_{engine}": url for engine, url in urls.items()}) as session:
        for name, place in {**LAYOUTS[request.param], "busiest": "frame"}.items():
            if place == "frame":
                session.attach(name, oracle.table(name).to_arrow_table())
            elif place == "file":
                path = str(tmp_path_factory.mktemp("forum") / f"{name}.parquet")
                oracle.table(name).write_parquet(path)
                session.attach(name, path)
            else:
                session.sql(f"CREATE VIEW {name} AS FROM in_{place}.{name}")
        yield session


def estimate(db, source):
    return db.explain(f"FROM {source}").physical.root.rows


def actual_rows(oracle, source):
    """Billions of rows are counted without being made."""
    if " JOIN badges USING (user_id)" in source and "JOIN comments" in source:
        filtered = "WHERE" in source
        [(rows,)] = oracle.sql(f"""SELECT sum(p.n * c.n * b.n) FROM
            (SELECT user_id, count(*) n FROM posts WHERE score < 100 OR NOT {filtered} GROUP BY 1) p
            JOIN (SELECT user_id, count(*) n FROM comments WHERE score < 500 OR NOT {filtered}
                  GROUP BY 1) c USING (user_id)
            JOIN (SELECT user_id, count(*) n FROM badges GROUP BY 1) b USING (user_id)
            """).fetchall()
        return rows
    return oracle.sql(f"SELECT count(*) FROM {source}").fetchall()[0][0]


@pytest.fixture(scope="module")
def actual(oracle):
    return {source: actual_rows(oracle, source) for source in GREATEST_ERRORS}


@pytest.mark.parametrize("source", GREATEST_ERRORS)
def test_an_estimate_is_near_the_actual_rows(db, actual, source):
    ratio = estimate(db, source) / actual[source]
    assert 1 / GREATEST_ERRORS[source] <= ratio <= GREATEST_ERRORS[source]


def test_tables_on_one_skewed_key_have_one_estimate_in_any_order(db):
    conditions = "p.user_id = u.id AND c.user_id = u.id AND b.user_id = c.user_id AND city < 9"
    estimates = [
        estimate(db, f"{', '.join(tables)} WHERE {conditions}")
        for tables in permutations(["users u", "posts p", "comments c", "badges b"])
    ]
    assert min(estimates) == pytest.approx(max(estimates))


def test_ranges_that_exclude_each_other_leave_few_rows(db):
    assert estimate(db, "posts WHERE created < '2021-01-01' AND closed > '2023-01-01'") <= 30


@pytest.mark.parametrize("engine", ENGINES)
def test_keys_of_a_skewed_column_are_expected_to_match_many_rows(urls, oracle, engine):
    """200 comments have 130 authors, who are 1% of the users and wrote half of the posts."""
    comments = oracle.sql("FROM comments WHERE id < 300").to_arrow_table()
    with thalweg.connect({"forum": urls[engine], "comments": comments}) as db:
        sql = "SELECT p.title FROM comments JOIN forum.posts p USING (user_id)"
        expected = [
            step.rows
            for step in db.explain(sql).physical.root.walk()
            if getattr(step.operator, "table", None) and step.operator.table.engine == "forum"
        ]
    [(matched,)] = oracle.sql(
        "SELECT count(*) FROM posts WHERE user_id IN (SELECT user_id FROM comments WHERE id < 300)"
    ).fetchall()
    assert min(expected) > matched / 1.5


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("values", [True, False])
def test_a_dump_holds_what_a_sample_answered_and_none_of_its_rows(urls, engine, values):
    sql = f"""SELECT score FROM forum.posts JOIN forum.badges USING (user_id)
        JOIN forum.users u ON u.id = user_id
        WHERE reputation > 20 AND {LATE} AND levenshtein(title, 'x') > 3"""
    with thalweg.connect({"forum": urls[engine]}) as db:
        plan = db.explain(sql)
        dump = plan.dump(values=values)
    answers = json.loads(dump)["engines"]["forum"]["answers"]
    assert {asked.partition("(")[0] for asked in answers} >= {"selectivity", "rows_pass"}
    if values:
        replayed = thalweg.replay(dump)
        assert replayed.shape() == plan.shape()
        assert replayed.physical.root.rows == pytest.approx(plan.physical.root.rows)
        assert dump.count("secret") <= 101  # the bounds of the histogram
    else:
        assert "secret" not in dump
        assert not re.search(r"(?<![\d.])7919(?![\d.])", dump)  # the busiest user


def test_postgres_is_sampled_once_and_only_when_statistics_will_not_do(urls, monkeypatch):
    sent, send = [], PostgresConnection.send

    def noting(connection, script):
        sent.extend(re.findall(r"COPY \(.*? TO STDOUT", script))
        send(connection, script)

    monkeypatch.setattr(PostgresConnection, "send", noting)
    with thalweg.connect({"forum": urls["postgres"]}) as db:
        db.explain("FROM forum.posts")
        looked_up = len(sent)  # the server's count of changes may be behind its ANALYZE
        db.explain("FROM forum.posts WHERE id = 7 AND score > 5 AND levenshtein(title, 'x') > 3")
        db.explain("FROM forum.posts WHERE score > 5 AND score < 90")
        assert len(sent) == looked_up
        db.explain(f"FROM forum.posts WHERE {LATE}")
        db.explain("FROM forum.posts WHERE closed > edited")
    [sample] = sent
    assert "TABLESAMPLE SYSTEM" in sample


@pytest.mark.parametrize("engine", ENGINES)
def test_a_sample_calls_no_function_of_the_users_and_survives_a_failing_cast(urls, engine):
    calls = []

    def noted(score: int) -> bool:
        calls.append(score)
        return True

    with thalweg.connect({"forum": urls[engine]}) as db:
        db.create_function("noted", noted)
        assert estimate(db, "forum.posts WHERE noted(score) AND id > 5") > 1
        assert estimate(db, "forum.posts WHERE title::INT > 5 AND score > 5") > 1
    assert not calls


@pytest.mark.parametrize("engine", ENGINES)
def test_the_busiest_rows_are_fetched_once_and_not_for_a_lookup(urls, engine, monkeypatch):
    fetches, fetched = [], key_rows.KeyRows.keep
    monkeypatch.setattr(key_rows.KeyRows, "keep", lambda *a: fetches.append(a) or fetched(*a))
    joined = "forum.users u JOIN forum.posts p ON p.user_id = u.id"
    with thalweg.connect({"forum": urls[engine]}) as db:
        estimate(db, joined)
        estimate(db, f"{joined} WHERE u.id = 5 AND city < 9")
        assert not fetches
        estimate(db, f"{joined} WHERE city < 9")
        estimate(db, f"{joined} WHERE reputation > 50")
    assert len(fetches) == 1


def test_without_a_sample_conditions_count_for_less_than_their_product():
    even = Statistics(distinct=1000, histogram=(0, 1000))
    columns = dict.fromkeys("abc", "INTEGER")
    table = DeclaredTable(10**6, columns, statistics=dict.fromkeys(columns, even))
    with thalweg.declare({"db": DeclaredDatabase("postgres", {"t": table})}) as db:
        assert 3_000 < estimate(db, "db.t WHERE a < 100 AND b < 100 AND c < 100") < 10_000
