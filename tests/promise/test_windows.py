"""A source runs the usual window functions, so only the rows that they select are moved."""

import pytest

import thalweg

SCORES = """
    SELECT i AS id, nullif(i % 10, 0) AS team, ['a', 'A', 'a ', 'é', 'B', NULL][i % 6 + 1] AS name,
        nullif(i * 37 % 101, 5)::DECIMAL(9, 2) AS points, 9223372036854775807 - i AS huge
    FROM range(1, 1001) t(i)"""
SENT = [
    "row_number() OVER (PARTITION BY name ORDER BY points DESC, id) <= 2",
    "rank() OVER (PARTITION BY team, name ORDER BY points NULLS FIRST) = 1",
    "dense_rank() OVER (PARTITION BY id % 500 = 0 ORDER BY name DESC) = 6 AND id < 50",
    "ntile(100) OVER (ORDER BY points + 1, id) * 2147483647 = 2147483647",
    "lag(name, 2) OVER (PARTITION BY team ORDER BY id) IS NULL AND id < 50",
    "points > 1.9 * avg(points) OVER (PARTITION BY team)::DECIMAL(9, 2) AND id < 50",
    "sum(points) OVER (ORDER BY id ROWS 2 PRECEDING) < 50",
    "count(*) OVER () = id",
    "sum(huge) OVER (PARTITION BY team ORDER BY id ROWS 1 PRECEDING) = huge",
]
KEPT = [
    "row_number() OVER (PARTITION BY id) = 1",
    "sum(points) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) < 500",
    "sum(points) OVER (ORDER BY id RANGE 2 PRECEDING) < 50",
    "lag(points IGNORE NULLS) OVER (ORDER BY id) = 6",
    "count(DISTINCT name) OVER (PARTITION BY team) = 3",
]


def prepare(pair, engine):
    pair.load("scores", SCORES, primary_key=["id"])
    pair.connect()


@pytest.fixture(params=["postgres", "mysql", "oracle_mysql", "sqlite"])
def pair(request, pair_on):
    return pair_on(request.param, prepare)


@pytest.mark.parametrize("condition", SENT + KEPT)
def test_the_answer_is_duckdbs_wherever_the_window_runs(pair, condition):
    sent = pair.sent(f"SELECT id, name FROM src.scores QUALIFY {condition}", pushdown="most")
    assert any(" OVER (" in statement for statement in sent) == (condition in SENT)


def test_the_best_of_each_group_is_all_that_moves(pair):
    sql = f"SELECT id, name, points FROM src.scores QUALIFY {SENT[0]}"
    assert pair.check(sql, pushdown="most").rows_moved == 12


def test_a_window_over_groups_and_under_a_join(pair, pushdown):
    pair.check(
        """
        SELECT * FROM (VALUES (1), (2)) wanted(team) JOIN (
            SELECT team, name, rank() OVER (PARTITION BY team ORDER BY sum(points) DESC) AS place,
                sum(count(*)) OVER (PARTITION BY team) AS players
            FROM src.scores GROUP BY team, name) USING (team)""",
        pushdown=pushdown,
    )


SEVERAL = """
    row_number() OVER (ORDER BY id) AS a, sum(points) OVER (PARTITION BY name) AS b,
    lead(name) OVER (ORDER BY points DESC, id) AS c, count(*) OVER () AS d,
    last_value(points) OVER (PARTITION BY team ORDER BY id) AS e,
    avg(id) OVER (ORDER BY team) AS f"""
ALIKE = """
    row_number() OVER (PARTITION BY team ORDER BY name, id) AS a,
    sum(points) OVER (PARTITION BY team ORDER BY name, id ROWS 2 PRECEDING) AS b,
    lead(name) OVER (PARTITION BY team ORDER BY name, id) AS c"""


@pytest.mark.parametrize(
    "rows",
    [
        "src.scores",
        "src.scores WHERE id = 7",
        "src.scores WHERE id = -1",
        "src.scores WHERE team = 3 AND name = 'a '",
        "(SELECT id, points, 'x' AS name, 5 AS team FROM src.scores)",
        "(SELECT max(id) AS id, max(name) AS name, min(team) AS team, sum(points) AS points"
        " FROM src.scores)",
        "(SELECT s.id, t.name, t.team, t.points FROM src.scores s"
        " LEFT JOIN src.scores t ON t.id = s.id + 990)",
        "(FROM src.scores ORDER BY id LIMIT 20)",
    ],
)
@pytest.mark.parametrize("above", ["true", "name = 'a' AND c IS DISTINCT FROM 'A'", "team > 4"])
@pytest.mark.parametrize("windows", [SEVERAL, ALIKE], ids=["several", "alike"])
def test_windows_over_rows_that_a_server_may_shortcut(pair, windows, rows, above):
    sql = f"FROM (SELECT id, name, team, {windows} FROM {rows}) WHERE {above}"
    pair.check(sql, pushdown="most")


def test_a_nan_does_not_win_a_ranking_unseen(postgres):
    postgres.execute(
        "CREATE TABLE t (id int, x numeric(9, 2)); INSERT INTO t VALUES (1, 5), (2, 'NaN')"
    )
    sql = "SELECT id FROM db.t QUALIFY rank() OVER (ORDER BY x DESC) = 1"
    with thalweg.connect({"db": postgres.url}) as db, pytest.raises(thalweg.DataError, match="NaN"):
        db.sql(sql, pushdown="most").fetchall()
