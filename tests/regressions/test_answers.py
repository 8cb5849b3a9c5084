"""Queries that once gave another answer than DuckDB's, or failed where it does not."""

import pytest

ORDERED = {
    "UNNEST over sorted rows": """
        SELECT id, unnest([1, 2, 3]) FROM (SELECT id FROM {t} ORDER BY id DESC) LIMIT 14""",
    "branches of a union keep their order": """
        (SELECT id FROM {t} ORDER BY id DESC) UNION ALL (SELECT id FROM {u} ORDER BY id DESC)""",
    "a limit takes the first rows of ordered branches": """
        SELECT * FROM ((SELECT id FROM {t} ORDER BY id DESC LIMIT 5)
        UNION ALL (SELECT id FROM {u} ORDER BY id DESC)) LIMIT 4 OFFSET 2""",
}
UNORDERED = {
    "counted rows, with nulls and with none": """
        SELECT p, median(a) FROM {t} GROUP BY p
        UNION ALL SELECT NULL, median(a) FROM {t} WHERE id > 99""",
    "groups before a local filter, with nulls and with none": """
        SELECT count(*), sum(n) FROM {t} WHERE hash(a) % 7 > 0
        UNION ALL SELECT count(*), sum(n) FROM {t} WHERE hash(a) % 7 > 0 AND id > 99""",
    "ends of an index, with nulls and with none": """
        SELECT min(a), max(a) FROM {t} UNION ALL SELECT min(a), max(a) FROM {t} WHERE id > 99""",
    "ASOF by null keys, and by none": """
        SELECT w.id, t.id FROM {u} w ASOF LEFT JOIN {t} t ON t.a = w.a AND w.id >= t.id
        UNION ALL SELECT w.id, t.id FROM (FROM {u} WHERE id > 99) w
        ASOF JOIN {t} t ON t.a = w.a AND w.id >= t.id""",
    "an OR stops early in a subquery": """
        SELECT id FROM {u} w WHERE EXISTS (
            FROM {t} t WHERE t.id = w.id + 1 AND (t.id > 0 OR t.s::INT > 1))""",
    "a long list of rows": "SELECT id FROM {t} WHERE (a, s) IN ("
    + ", ".join(f"({a}, '{s}')" for a in range(8) for s in "12é" if (a, s) != (1, "1"))
    + ")",
    "a list of decimals that rounds": """
        SELECT id FROM {t}
        WHERE list_contains([2.5, 1.50000000001], n::DECIMAL(38,10)) OR (n, id) > (99.989, 9)""",
    "a cast keeps a collation": """
        SELECT t.id, w.id FROM {t} t JOIN (SELECT id, s COLLATE nocase AS s FROM {u}) w
        ON w.s::VARCHAR = t.s""",
    "three copies of a lateral count": """
        FROM {u} w, LATERAL (
            SELECT count(*) AS x, count(*) AS y, count(*) AS z FROM {t} t WHERE t.a < w.id)""",
    "a test of a full join's merged key": """
        SELECT t.id, w.id FROM {t} t FULL JOIN {u} w USING (a) WHERE a = 1 OR a IS NULL""",
    "keys that sink into a full join": """
        SELECT x.* FROM {u} w JOIN (
            SELECT a, t.id, v.id AS other FROM {t} t FULL JOIN {t} v USING (a)) x ON x.a = w.id""",
    "a bound computed from one row, or from none": """
        SELECT id FROM {t} WHERE id > (SELECT min(id) FROM {u}) + 2
        UNION ALL SELECT id FROM {t} WHERE s > (SELECT min(s) FROM {u} WHERE id > 9) || 'a'""",
    "count_if": "SELECT a, count_if(p), count_if(f > 9), count_if(NULL) FROM {t} GROUP BY a",
    "a constant key of a rollup, inside expressions": """
        SELECT (7 % 3) + 1, 1 + 1 > 5, sum(7 % 3), grouping(7 % 3) FROM {t} GROUP BY ROLLUP (7 % 3)
        HAVING (7 % 3) IS NULL OR count(*) > 1""",
    "a key with a lambda, inside another lambda": """
        SELECT list_apply([1], lambda e: e + list_max(list_apply([a], lambda e: e + a)))
        FROM {t} GROUP BY list_max(list_apply([a], lambda e: e + a))""",
    "lambdas that share a parameter's name": """
        SELECT list_apply([id, 2], lambda e: list_apply([e, 5], lambda e: e * a)[1] + e)
        FROM {t}""",
    "strings in VALUES take their column's type": """
        SELECT id, w.* FROM {t} JOIN (VALUES
            (DATE '2024-01-01', true, 1::TINYINT, 1), ('2024-03-10', '0', 300, '7')
        ) w(day, b, c, d) ON tz > day""",
    "an outer table and an inner column of one name": """
        SELECT id FROM {u} u WHERE EXISTS (FROM {t} t WHERE t.id = u.id)""",
    "NOT IN with a null on each side": """
        SELECT id, a NOT IN (SELECT a FROM {t}), a IN (SELECT id FROM {t}),
               a IN (SELECT id FROM {t} WHERE id > 9) FROM {u}""",
    "null-safe join on a column that is never null": """
        SELECT t.id, w.id FROM {u} w LEFT JOIN {t} t ON t.id IS NOT DISTINCT FROM w.a""",
    "count of padded rows that are otherwise never null": """
        SELECT w.id, count(t.id), avg(t.id + 1), count(*) FROM {u} w LEFT JOIN {t} t USING (a)
        GROUP BY ALL""",
    "subquery of a subquery that has no rows": """
        SELECT id FROM {u} w WHERE a NOT IN (SELECT x.a FROM {t} x JOIN {t} y ON x.id = y.a - 7
            WHERE x.a <= (SELECT 1 FROM {t} z WHERE z.a = w.id))""",
    "division that a semi join guards, in a subquery": """
        SELECT (SELECT count(*) FROM (
            SELECT 12 // a AS k FROM {t} WHERE a IN (SELECT a FROM {u})) WHERE k = w.id + 3)
        FROM {u} w""",
    "HAVING that compares a key with an aggregate": """
        SELECT x.k FROM {u} w, (SELECT DISTINCT a AS k FROM {t}) x
        GROUP BY x.k, w.id HAVING w.id <= max(w.id)""",
    "IN rounds to the common decimal": """
        SELECT id FROM {t} WHERE n IN (SELECT (a + 1)::DECIMAL(38,0) FROM {u})""",
    "IN reads a subquery's dates in UTC": """
        SELECT id FROM {t} WHERE tz - INTERVAL 150 MINUTE IN (SELECT tz::DATE + 1 FROM {u})""",
    "two names for a column are two keys": """
        SELECT x, y, count(*) FROM (SELECT a AS x, a AS y FROM {t}) GROUP BY ROLLUP (x, y)""",
    "two names for a value are two keys": """
        SELECT x, y FROM (SELECT a + 1 AS x, a + 1 AS y FROM {t}) GROUP BY CUBE (x, y)""",
    "a cast that changes nothing is a key of its own": """
        SELECT s, s::VARCHAR, count(*) FROM {t} GROUP BY ROLLUP (s::VARCHAR, s)""",
    "rows of a volatile subquery are compared field by field": """
        SELECT id, (s, a) NOT IN (SELECT s, a FROM {u} WHERE random() < 2) FROM {t}""",
    "a range of uuids is estimated": """
        SELECT id FROM {t} JOIN {u} y USING (id)
        WHERE y.u < 'bbbbbbbb-0000-4000-8000-111111111111'""",
    "a remote table is not volatile": """
        SELECT row_number() OVER (ORDER BY (SELECT max(a) FROM {t}), id) FROM {u}""",
    "a volatile lateral runs for each row": """
        SELECT count(DISTINCT r) FROM {t} x, LATERAL (SELECT uuid() AS r, x.id)""",
    "a materialized CTE shields its input from a condition that can fail": """
        WITH w AS MATERIALIZED (SELECT x.s FROM {t} x JOIN {u} y USING (id))
        SELECT * FROM w WHERE s::INTEGER > 0""",
    "a correlated aggregate may go unread": """
        SELECT (SELECT max(5) FROM (SELECT max(s) FROM {u} y WHERE y.id = x.id)) FROM {t} x""",
    "an unread aggregate still has one row": "SELECT 1 FROM (SELECT max(s) FROM {t} WHERE a > 99)",
    "a collation is no part of a result's type": "SELECT s COLLATE nocase AS k FROM {t}",
    "a sum of choices over no rows is null": """
        SELECT sum(CASE WHEN y.p THEN x.a ELSE 0 END) FROM {t} x, {u} y WHERE x.id > 100""",
    "a total of no rows meets no partner": """
        SELECT count(*), min(y.a) FROM {t} x, {u} y WHERE x.id > 100""",
    "a total of no rows is padded": """
        SELECT count(*) FROM {u} y LEFT JOIN {t} x ON x.id > 100""",
    "a constant has no maximum over no rows": """
        SELECT max(5), count(*) FROM
        (SELECT a FROM {t} WHERE id > 100 UNION ALL SELECT a FROM {u} WHERE id > 100)""",
}


@pytest.mark.parametrize("sql", ORDERED.values(), ids=ORDERED)
def test_rows_in_order(agrees, sql):
    agrees(sql, ordered=True)


@pytest.mark.parametrize("sql", UNORDERED.values(), ids=UNORDERED)
def test_rows(agrees, sql):
    agrees(sql)
