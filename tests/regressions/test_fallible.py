"""What can fail sees no more rows than the query gives it, and still fails on those."""

import pytest

import thalweg
from testbed.answers import check_rows

# In {t}, `s` is a number only where `id` is 1 or 5, which are the ids that {u} shares with it.
SPARED = {
    "filter above a join": "SELECT t.id FROM {t} t JOIN {u} u USING (id) WHERE t.s::INT > 1",
    "in ON": "SELECT t.id FROM {t} t JOIN {u} u ON t.id = u.id AND t.s::INT > 1",
    "beside a unique key": "SELECT t.id FROM {t} t JOIN {u} u ON t.id = u.id AND t.s::INT > u.a",
    "second key": "SELECT t.id FROM {t} t JOIN {u} u ON t.id = u.id AND t.s::INT = u.a + 1",
    "function": """SELECT t.id FROM {t} t JOIN {u} u USING (id)
        WHERE year(strptime(t.s, '%y')) > 2001""",
    "above a semi join": "SELECT id FROM {t} WHERE id IN (SELECT id FROM {u}) AND s::INT > 1",
    "above an anti join": """SELECT id FROM {t} t WHERE s::INT > 1
        AND NOT EXISTS (FROM {u} u WHERE u.id = 1 AND t.id + u.id IN (3, 4, 7))""",
    "computed in a subquery": """SELECT id FROM (
        SELECT t.id, t.s::INT AS k FROM {t} t JOIN {u} u USING (id)) WHERE k > 1""",
    "key after a join": """SELECT t.id FROM {t} t JOIN {u} u USING (id)
        JOIN {t} v ON v.id = t.s::INT WHERE v.s = 'a'""",
    "key in WHERE": """SELECT t.id FROM {t} v, {t} t, {u} u
        WHERE v.id = t.s::INT AND t.id = u.id AND v.s = 'a'""",
    "implicit cast": """SELECT t.id FROM {t} t JOIN {u} u USING (id)
        JOIN {t} v ON v.id = t.s WHERE v.s = 'a'""",
    "left join": """SELECT t.id FROM {u} u LEFT JOIN {t} t ON t.id = u.id AND t.s::INT > 1
        WHERE u.s = '2'""",
    "guarded key of a left join": """SELECT t.id FROM {t} t
        LEFT JOIN {u} u ON t.id IN (1, 5) AND u.id = t.s::INT + 3 WHERE u.id > 0 OR t.id > 9""",
    "EXISTS": "SELECT id FROM {u} w WHERE EXISTS (FROM {t} t WHERE t.id = w.id AND t.s::INT > 1)",
    "correlated sum": """SELECT id FROM {u} w
        WHERE (SELECT sum(t.s::INT) FROM {t} t WHERE t.id = w.id) = 2""",
    "lateral": """SELECT id FROM {u} w,
        LATERAL (SELECT DISTINCT t.s::INT AS k FROM {t} t WHERE t.id = w.id)
        ORDER BY k DESC LIMIT 1""",
    "key under CASE": """SELECT t.id FROM {t} t JOIN {u} u ON u.id = t.s::INT + 3
        WHERE CASE WHEN t.id IN (1, 5) THEN t.s::INT > 1 END""",
    "key under TRY": """SELECT t.id FROM {t} t JOIN {u} u ON u.id = t.s::INT + 3
        WHERE try(t.s::INT) > 1""",
    "key under OR": """SELECT t.id FROM {t} t JOIN {u} u ON u.id = t.s::INT + 3
        WHERE t.id = 1 AND t.s::INT > 7 OR t.id = 5 AND t.s::INT > 1""",
    "what TRY does not catch": """SELECT t.id FROM {t} t JOIN {u} u USING (id)
        WHERE t.tz AT TIME ZONE if(t.id IN (1, 5), 'UTC', t.s) > '2024-06-01'""",
    "lateral UNNEST": """SELECT id FROM {u} w, LATERAL (
        SELECT unnest([t.s::INT]) AS k FROM {t} t WHERE t.id = w.id) WHERE k > 1""",
    "guard in a subquery": """SELECT id FROM (
        SELECT id, s::INT AS k FROM {t} WHERE sqrt(abs(id - 5)) < 0.5) WHERE k IN (1, 2)""",
    "guard below a grouping": """SELECT id FROM (
        SELECT max(id) AS id, s::INT AS k FROM {t} WHERE sqrt(abs(id - 5)) < 0.5 GROUP BY k
        ) WHERE k IN (1, 2)""",
    "guard below a filter": """
        SELECT id FROM (FROM {t} WHERE sqrt(abs(id - 5)) < 0.5) WHERE s::INT IN (1, 2)""",
    "above INTERSECT": """SELECT id FROM (SELECT id, s FROM {t} INTERSECT SELECT id, s FROM {u})
        WHERE s::INT > 1""",
    "IN under a guard": """SELECT id FROM {t}
        WHERE list_contains(['2'], s) AND s::INT IN (SELECT a + 1 FROM {u})""",
}
NEEDED = {
    "filter above a join": "SELECT t.id FROM {t} t JOIN {u} u USING (a) WHERE t.s::INT > 1",
    "function": "SELECT t.id FROM {t} t JOIN {u} u USING (a) WHERE year(strptime(t.s, '%y')) > 9",
    "key": "SELECT t.id FROM {t} t JOIN {u} u ON u.id = t.s::INT",
    "implicit cast": "SELECT t.id FROM {t} t JOIN {u} u ON u.id = t.s",
    "left join": "SELECT t.id FROM {u} u LEFT JOIN {t} t ON t.a = u.a AND t.s::INT > 1",
    "key of a left join": "SELECT u.id FROM {t} t LEFT JOIN {u} u ON u.id = t.s::INT",
    "IN": "SELECT id FROM {t} WHERE s::INT IN (SELECT id FROM {u})",
}


@pytest.mark.parametrize("name", SPARED)
def test_rows_that_the_query_drops_first_raise_nothing(in_every_plan, name):
    in_every_plan(
        SPARED[name], lambda sql, session: check_rows(session.sql(sql).fetchall(), [(5,)])
    )


def test_a_key_that_meets_no_row_raises_nothing(agrees):
    agrees("SELECT t.id FROM {u} w JOIN {t} t ON t.id = w.s::INT WHERE t.a > 99")


@pytest.mark.parametrize("table", ["t_postgres", "t_mysql", "t_sqlite"])
def test_a_shipped_key_that_meets_no_row_raises_nothing(world, table):
    sql = f"SELECT t.id FROM u_parquet w JOIN {table} t ON t.id = w.s::INT WHERE t.a > 99"
    result = world.session.sql(sql, pushdown="most")
    assert result.fetchall() == []
    assert "failed" in [record.note for record in result.stats.records]


@pytest.mark.parametrize("name", NEEDED)
def test_rows_that_the_answer_needs_raise(in_every_plan, name):
    def fails(sql, session):
        with pytest.raises(thalweg.DataError, match=r"""['"][aAé]['"]"""):
            session.sql(sql).fetchall()

    in_every_plan(NEEDED[name], fails)


def test_a_failed_cast_names_no_working_column(world):
    with pytest.raises(thalweg.DataError, match=r"string '.' to INT32$"):
        world.session.sql("SELECT s::INT FROM t_sqlite").fetchall()


def test_a_macro_with_a_subquery_may_filter_a_join(world):
    world.session.sql("CREATE MACRO listed(x) AS x IN (SELECT unnest([5, 6]))")
    joined = world.session.sql("SELECT id FROM t_sqlite JOIN u_parquet USING (id) WHERE listed(id)")
    assert joined.fetchall() == [(5,)]
