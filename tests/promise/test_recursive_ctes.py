"""A recursive CTE sends each round's keys, and gives way to one fetch where that is cheaper."""

from math import inf
from random import Random

import pytest

import thalweg
from thalweg.execution.rounds import Loop
from thalweg.optimizer.rules import recursive_ctes

ROWS = 120_000
CHAIN = 100_000  # from this id on, each employee is the boss of the next
FEW = 2_000


def prepare(pair, engine):
    pair.load(
        "staff",
        f"""SELECT i::BIGINT AS id, 'e' || i AS name,
            (CASE WHEN i IN (0, {CHAIN}) THEN NULL WHEN i > {CHAIN} THEN i - 1
                ELSE (i - 1) // 5 END)::BIGINT AS boss,
            nullif(i // 3, i)::BIGINT AS mentor, (i * 7 % 50000)::BIGINT AS desk
        FROM range({ROWS}) AS r(i)""",
        primary_key=["id"],
        indexes=[["boss"]],
    )
    pair.load(
        "desks",
        "SELECT i::BIGINT AS desk, 'room ' || i % 90 AS room FROM range(50000) AS r(i)",
        primary_key=["desk"],
    )
    # Cycles, repeated edges, and edges to nowhere.
    pair.load(
        "edges",
        f"""SELECT (i // 3)::BIGINT AS a, (i % 4)::BIGINT AS weight,
            (CASE WHEN i % 11 > 0 THEN i // 60 * 20 + hash(i // 2) % 20 END)::BIGINT AS b
        FROM range({ROWS}) AS r(i)""",
        indexes=[["a"], ["b"]],
    )
    hub = f"SELECT i AS id, CASE WHEN i <= 400 THEN 0 ELSE i - 1 END AS boss FROM range(1, {ROWS})"
    pair.load("flat", f"{hub} AS r(i) WHERE i <> 401", indexes=[["boss"]])
    pair.connect().local("picked", "FROM (VALUES (700), (700), (NULL), (9000)) AS v(id)")


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def pair(request, pair_on, monkeypatch):
    monkeypatch.setattr(recursive_ctes, "ROUNDS_SLACK", inf)  # so that a busy machine is no cause
    return pair_on(request.param, prepare)


def team(step, start="id = 700", union="UNION ALL", then="FROM r"):
    first = f"SELECT id, boss, 0 AS depth, name AS path FROM src.staff WHERE {start}"
    return f"WITH RECURSIVE r AS ({first} {union} {step}) {then}"


NEXT = "SELECT e.id, e.boss, depth + 1, path || '/' || e.name"
DOWN = f"{NEXT} FROM r JOIN src.staff AS e ON e.boss = r.id"
UP = f"{NEXT} FROM src.staff AS e, r WHERE e.id = r.boss"
SELECTIVE = {
    "down": team(DOWN),
    "up": team(UP, "id = 99999"),
    "union": team(DOWN, union="UNION"),
    "no start": team(DOWN, "id = -1"),
    "depth limit from the top": team(f"{DOWN} WHERE depth < 3", "id = 0"),
    "filtered step": team(f"{DOWN} AND e.desk > 5000"),
    "join in the step": team(f"{DOWN} JOIN src.desks AS d USING (desk) WHERE room <> 'room 7'"),
    "join after": team(DOWN, then="FROM r JOIN src.staff USING (id) JOIN src.desks USING (desk)"),
    "aggregate after": team(DOWN, then="SELECT depth, count(*) FROM r GROUP BY 1 ORDER BY 1"),
    "read twice": team(DOWN, then="SELECT a.id, b.path FROM r AS a JOIN r AS b ON a.boss = b.id"),
    "local start": team(DOWN, "id IN (FROM picked)"),
    "in": team("SELECT id, boss, 1, name FROM src.staff WHERE boss IN (SELECT id FROM r)"),
    "exists": team(
        "SELECT id, boss, 1, name FROM src.staff AS e WHERE EXISTS (FROM r WHERE r.id = e.boss)"
    ),
    "left join": team(f"{NEXT} FROM r LEFT JOIN src.staff AS e ON e.id = r.boss WHERE r.id > 0"),
    "scalar subquery": """WITH RECURSIVE r(id) AS (SELECT 99999 UNION ALL
        SELECT (SELECT boss FROM src.staff AS e WHERE e.id = r.id) FROM r WHERE id > 0) FROM r""",
    "one column twice": """WITH RECURSIVE r(root, id) AS (SELECT id, id FROM picked UNION ALL
        SELECT root, e.id FROM r JOIN src.staff AS e ON e.boss = r.id) FROM r""",
    "a hub": """WITH RECURSIVE r(id) AS (SELECT 0 UNION ALL
        SELECT e.id FROM r JOIN src.flat AS e ON e.boss = r.id) FROM r""",
    "cycles": """WITH RECURSIVE r(n) AS (SELECT 45 UNION
        SELECT b FROM r JOIN src.edges ON a = n) FROM r""",
    "both directions": """WITH RECURSIVE r(n) AS (SELECT 45 UNION
        (SELECT b FROM r JOIN src.edges ON a = n UNION SELECT a FROM r JOIN src.edges ON b = n))
        FROM r""",
    "list of visits": """WITH RECURSIVE r(n, seen, amount) AS (SELECT 45, [45], 1 UNION ALL
        SELECT b, list_append(seen, b), amount * weight FROM r JOIN src.edges ON a = n
        WHERE NOT list_contains(seen, b) AND len(seen) < 4)
        SELECT n, sum(amount) FROM r GROUP BY n""",
    "aggregate in the step": """WITH RECURSIVE r(n, ways, hops) AS (SELECT 45, 1, 0 UNION ALL
        SELECT b, sum(ways), hops + 1 FROM r JOIN src.edges ON a = n WHERE hops < 4 GROUP BY ALL)
        FROM r""",
    "two recursions": f"""WITH RECURSIVE
        up(id) AS (SELECT 99999 UNION SELECT boss FROM up JOIN src.staff USING (id)),
        down(id) AS (SELECT id FROM up WHERE id BETWEEN 3000 AND {CHAIN}
            UNION SELECT e.id FROM down JOIN src.staff AS e ON boss = down.id) FROM down""",
}


@pytest.mark.parametrize("sql", SELECTIVE.values(), ids=SELECTIVE)
def test_only_reachable_rows_move(pair, sql):
    assert pair.check(sql).rows_moved < FEW


ENDLESS = """WITH RECURSIVE r(n, grown) AS (SELECT 45, 1 UNION ALL
    SELECT b, {} FROM r JOIN src.edges ON a = n) SELECT count(*) FROM (FROM r LIMIT 50)"""
COSTLY = {
    "deep chain": team(DOWN, f"id = {ROWS - 1_000}", then="SELECT max(depth), count(*) FROM r"),
    "whole tree": team(DOWN, "id = 0", then="SELECT depth, count(*) FROM r GROUP BY 1"),
    "no index": team(f"{NEXT} FROM r JOIN src.staff AS e ON e.mentor = r.id"),
    "endless": ENDLESS.format("grown"),
    "endless, and would overflow": ENDLESS.format("grown * 20"),
}


@pytest.mark.parametrize("sql", COSTLY.values(), ids=COSTLY)
def test_a_costly_recursion_moves_about_the_table_once(pair, sql):
    stats = pair.check(sql)
    assert stats.rows_moved < 1.3 * ROWS
    assert sum(len(record.statements) for record in stats.transfers) < 150


def test_an_endless_recursion_ends_when_costs_are_not_seconds(pair):
    sql = """WITH RECURSIVE r(id) AS (SELECT 1::BIGINT UNION ALL
        SELECT e.id FROM r JOIN src.staff AS e ON e.id = r.id % 5 + 1)
        SELECT count(*) FROM (FROM r LIMIT 12)"""
    stats = pair.check(sql, pushdown="most")
    assert sum(len(record.statements) for record in stats.transfers) < 1_000


@pytest.mark.parametrize("collations", [("COLLATE nocase", ""), ("", "COLLATE nocase")])
def test_union_tells_texts_apart_whatever_their_collation(pair, collations):
    sql = """WITH RECURSIVE r(n, s) AS (SELECT 45, 'a' {} UNION
        SELECT b, unnest(['a', 'A']) {} FROM r JOIN src.edges ON a = n) FROM r"""
    pair.check(sql.format(*collations))


def test_slow_rounds_give_way(pair, monkeypatch):
    monkeypatch.setattr(recursive_ctes, "ROUNDS_SLACK", -inf)
    pair.forget_plans()
    assert "gave up in round 1" in [record.note for record in pair.check(team(DOWN)).records]


def test_every_round_sees_one_snapshot(pair_on, monkeypatch):
    pair, advance = pair_on("postgres", prepare), Loop.advance

    def advance_after_a_change(loop):
        pair.database.execute("UPDATE staff SET name = 'changed' WHERE id = 87531")
        return advance(loop)

    monkeypatch.setattr(Loop, "advance", advance_after_a_change)
    try:
        pair.check(team(DOWN))
    finally:
        pair.database.execute("UPDATE staff SET name = 'e' || id WHERE id = 87531")


def test_it_can_be_cancelled_between_rounds(pair, monkeypatch):
    advance = Loop.advance
    monkeypatch.setattr(Loop, "advance", lambda loop: (pair.db.cancel(), advance(loop))[1])
    with pytest.raises(thalweg.Cancelled):
        pair.db.sql(team(DOWN)).fetchall()


def test_an_analyzed_plan_adds_up_the_rounds(pair):
    plan = pair.db.explain(team(DOWN), analyze=True)
    [recursion] = [node for node in plan.root.walk() if node.operator == "Recursion"]
    assert (recursion.actual_rows, recursion.note) == (156, "4 rounds")
    assert recursion.inputs[1].actual_rows == 155
    assert "4 rounds" in str(plan)


def random_recursion(random):
    near, far = random.sample("ab", 2)
    hops = random.choice(["hops + 1", "hops + 1", "least(hops + 1, 2)"])
    bounded = hops == "hops + 1"
    join = random.choice(["JOIN", "LEFT JOIN"])
    conditions = random.sample(["weight > 0", "n % 5 <> 1", f"{far} <> n", "total < 5"], 2)
    where = " AND ".join([*conditions[: random.randint(0, 2)], "hops < 4" if bounded else "true"])
    starts = ", ".join(f"({random.choice(['NULL', 45, 45, 46, 801, -1])})" for _ in range(3))
    return f"""WITH RECURSIVE r(n, hops, total) AS (
        SELECT n::BIGINT, 0, 0 FROM (VALUES {starts}) AS v(n)
        {random.choice(["UNION", "UNION ALL"]) if bounded else "UNION"}
        SELECT {random.choice(["", "DISTINCT"])} {far}, {hops}, greatest(total, weight)
        FROM r {join} src.edges ON {near} = n WHERE {where}) FROM r"""


@pytest.mark.parametrize("seed", range(12))
def test_random_recursions(pair, seed):
    sql = random_recursion(Random(seed))
    assert pair.check(sql).rows_moved < FEW
    pair.check(sql, pushdown="most")
