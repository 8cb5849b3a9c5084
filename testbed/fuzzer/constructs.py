"""Rarer constructs, each as a derived table over two of the world's, whose rows are determined."""

from testbed.fuzzer.kinds import Kind

COLUMNS = {"id": Kind.INTEGER, "a": Kind.INTEGER, "s": Kind.TEXT}
CONSTRUCTS = [
    "SELECT DISTINCT ON (a) id, a, s FROM {0} ORDER BY a, s DESC, id",
    "SELECT id, unnest([a, b]) AS a, s FROM {0}",
    "SELECT id, a, part AS s FROM {0}, unnest(string_split(s, 'a')) AS parts(part)",
    "SELECT id, k AS a, s FROM {0} LEFT JOIN LATERAL range(b) AS r(k) ON true",
    "SELECT one.id, a, two.s FROM {0} AS one FULL JOIN {1} AS two USING (a)",
    "SELECT id, a, s FROM (SELECT id, a FROM {0}) NATURAL LEFT JOIN (SELECT a, s FROM {1})",
    "SELECT id, two.b AS a, s FROM {0} AS one ASOF LEFT JOIN (SELECT DISTINCT a, b FROM {1}) AS two"
    " ON one.a = two.a AND one.id >= two.b",
    "SELECT id, a, s FROM (SELECT id, s FROM {0} UNION ALL BY NAME SELECT a, id FROM {1})",
    "SELECT id, k AS a, s FROM (SELECT id, a::BIGINT AS a, b::BIGINT AS b FROM {0})"
    " UNPIVOT (k FOR s IN (a, b))",
    "SELECT one AS id, two AS a, s FROM (SELECT id, a, s FROM {0})"
    " PIVOT (max(id) FOR a IN (1 AS one, 2 AS two))",
    "WITH RECURSIVE r(id, a, s) AS (SELECT a::BIGINT, 1, s FROM {0} UNION"
    " SELECT t.b::BIGINT, r.a + 1, t.s FROM r JOIN {1} AS t ON t.id = r.id WHERE r.a < 3) FROM r",
    "WITH RECURSIVE r(id, a, s) AS (SELECT id::BIGINT, 1, s FROM {0} UNION ALL"
    " SELECT t.id::BIGINT, r.a + 1, r.s || t.s FROM r JOIN {1} AS t ON t.a = r.id WHERE r.a < 3)"
    " FROM r",
    "WITH RECURSIVE r(id, a, s) AS (SELECT b::BIGINT, a::BIGINT, s FROM {0} UNION"
    " SELECT b::BIGINT, a::BIGINT, s FROM {1} WHERE a IN (SELECT id FROM r)) FROM r",
    "SELECT count(*) AS id, 1 AS a, 'drawn' AS s FROM {0} USING SAMPLE 2",
    "SELECT id, a, s FROM {0} USING SAMPLE reservoir(100%)",
    "SELECT one AS id, two AS a, s FROM (SELECT b, a, s FROM {0})"
    " PIVOT (count(b) FOR a IN (1 AS one, NULL AS two))",
    "SELECT lag(id) OVER (PARTITION BY s ORDER BY id, a) AS id, a, s FROM {0}",
    "SELECT sum(id) OVER (PARTITION BY s ORDER BY b RANGE 2 PRECEDING EXCLUDE GROUP) AS id, a, s"
    " FROM {0}",
    "SELECT median(id)::INTEGER AS id, a, first(s ORDER BY s) AS s FROM {0} GROUP BY ALL",
    "SELECT len(ARRAY(SELECT id FROM {1} WHERE a = one.b)) AS id, a, s FROM {0} AS one",
]
