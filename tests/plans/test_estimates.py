"""The estimator's error on small skewed data: the factor between estimate and actual rows."""

import gc
import weakref
from itertools import permutations

import duckdb
import pytest

import thalweg
from testbed import large_queries

# A user's chance to post falls with their id, and so does a post's chance to be commented on.
TABLES = {
    "users": """SELECT i AS id, i % 70 AS city, i % 10 = 0 AS is_admin,
        'User' || i || '@example.com' AS email, TIMESTAMP '2020-01-01' + to_hours(i * 9) AS joined
        FROM range(2000) t(i)""",
    "posts": """SELECT i AS id, floor(2000 * pow(hash(i) % 10000 / 10000, 3))::BIGINT AS author,
        floor(exp(hash(i, 1) % 600 / 100))::BIGINT AS score,
        CASE WHEN hash(i, 2) % 10 < 8 THEN 'answer' ELSE 'tag' || hash(i, 3) % 20 END AS kind
        FROM range(20000) t(i)""",
    "comments": """SELECT floor(20000 * pow(hash(i, 4) % 10000 / 10000, 2))::BIGINT AS post,
        floor(2000 * pow(hash(i, 5) % 10000 / 10000, 3))::BIGINT AS author
        FROM range(25000) t(i)""",
}
GREATEST_ERRORS = {
    "FROM posts WHERE kind = 'answer'": 1.1,
    "FROM posts WHERE kind = 'tag7'": 1.5,
    "FROM posts WHERE author = 0": 1.2,
    "FROM posts WHERE score > 200": 1.3,
    "FROM posts WHERE score BETWEEN 2 AND 5 AND kind <> 'answer'": 1.5,
    "SELECT author, count(*) FROM posts GROUP BY 1": 1.2,
    "FROM posts p JOIN users u ON u.id = p.author": 1.1,
    "FROM posts p JOIN users u ON u.id = p.author WHERE is_admin": 2,
    "FROM comments c JOIN posts p ON p.id = c.post WHERE score > 100": 1.5,
    "FROM users u WHERE EXISTS (FROM posts p WHERE p.author = u.id AND score > 300)": 2,
    "FROM comments c JOIN posts p USING (author) WHERE score > 350": 1.5,
    "FROM posts QUALIFY row_number() OVER (PARTITION BY author ORDER BY id) = 1": 1.3,
    "FROM posts QUALIFY row_number() OVER (PARTITION BY kind ORDER BY id) = 1": 1.3,
    "FROM posts QUALIFY rank() OVER (PARTITION BY kind ORDER BY id) <= 3": 1.3,
    "FROM posts QUALIFY row_number() OVER (PARTITION BY author ORDER BY id) > 1": 1.3,
    "FROM posts QUALIFY row_number() OVER (ORDER BY id) <= 100": 1.1,
    "SELECT DISTINCT tile FROM (SELECT ntile(10) OVER (ORDER BY id) AS tile FROM posts)": 1.1,
    "FROM posts QUALIFY ntile(4) OVER (ORDER BY id) = 1": 1.1,
    "FROM users WHERE lower(email) = 'user7@example.com'": 1.5,
    "SELECT DISTINCT score > 5 FROM posts": 1.1,
    "SELECT DISTINCT strftime(joined, '%Y-%m') FROM users": 1.3,
    "SELECT DISTINCT date_diff('month', joined::DATE, DATE '2026-01-01') FROM users": 1.3,
}


@pytest.fixture(scope="module")
def db(module_database):
    postgres = module_database("postgres")
    for name, sql in TABLES.items():
        postgres.load(name, duckdb.sql(sql).to_arrow_table(), [] if name == "comments" else ["id"])
    with thalweg.connect({"forum": postgres.url}) as session:
        yield session


@pytest.mark.parametrize("sql", GREATEST_ERRORS)
def test_an_estimate_is_near_the_actual_rows(db, sql):
    estimate = db.explain(sql).physical.root.rows
    [(actual,)] = db.sql(f"SELECT count(*) FROM ({sql})").fetchall()
    assert max(estimate / actual, actual / estimate) <= GREATEST_ERRORS[sql]


def test_the_order_of_the_from_clause_changes_no_estimate(db):
    conditions = "u.id = p.author AND p.id = c.post AND is_admin AND score > 100"
    estimates = [
        db.explain(f"SELECT city FROM {', '.join(tables)} WHERE {conditions}").physical.root.rows
        for tables in permutations(["users u", "posts p", "comments c"])
    ]
    assert min(estimates) == pytest.approx(max(estimates))


def test_a_hundred_tables_on_one_unique_key_are_no_larger_than_the_smallest():
    with large_queries.session() as declared:
        [joins] = declared.explain(large_queries.queries()["clique_one_key"]).physical.root.inputs
    assert joins.rows < 1_000


def test_a_plan_does_not_keep_its_memo(db):
    explained = db.explain("FROM posts p JOIN users u ON u.id = p.author ORDER BY score LIMIT 3")
    physical, memo = explained.physical, weakref.ref(explained._origin.optimization.planner.memo)
    del explained
    gc.collect()
    assert memo() is None
    assert physical.root.rows == pytest.approx(3)


def test_a_second_search_shares_no_group_with_the_first(db):
    explained = db.explain("FROM posts p JOIN users u ON u.id = p.author WHERE score > 100")
    explained.alternatives(3)
    groups = explained._origin.optimization._with_all_rules.memo.groups
    inputs = {input.find() for group in groups for m in group.members for input in m.inputs}
    assert inputs <= set(groups)
