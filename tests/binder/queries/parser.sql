SELECT -9223372036854775808, -2147483648, -170141183460469231731687303715884105728, 1_000, 1_0.5, -.5, 1., -0.0, 1e400, 007, a FROM t
SELECT x'41', b'01', e'a\nb', n'a', $$a'b$$, $t${}$t$, a FROM t
SELECT a OPERATOR(+) b, "+"(a, b), a & b, ~a, @a, a << 1, +a FROM t
SELECT "-"(a), "-"(a, b), "~~"(s, 'a%'), "||"(s, s) FROM t
SELECT s ~* 'A', s !~ 'a', s NOT GLOB 'a*', s NOT ILIKE 'A%' ESCAPE '!', s NOT SIMILAR TO 'a' FROM t
SELECT [1,2,3][a:], [1,2,3][:a], [1,2,3][:-:-1], [1,2,3][1:3:2], s[:], s[a], ARRAY[a, b] FROM t
SELECT CASE (SELECT max(a) FROM t) WHEN 1 THEN 'x' WHEN 3 THEN 'y' END, CASE a WHEN b THEN 1 WHEN NULL THEN 2 END FROM t
SELECT a::"INTEGER", a::DECIMAL(9, 2), [a]::BIGINT[], [a]::INT[1], {'x y': a}::STRUCT("x y" TEXT), 'a'::ENUM('a', 'b'), dt::TIMESTAMP WITH TIME ZONE, dt::TIMESTAMP(3), s::VARCHAR(2), a::DOUBLE PRECISION FROM t
SELECT INTERVAL (a) DAY, INTERVAL 1.5 DAY, INTERVAL '2' MONTHS, INTERVAL (a) SECOND, to_days(CAST(trunc(a) AS INTEGER)), INTERVAL 1 DECADE FROM t
SELECT 'é😀' AS é, "t" . a FROM /* é */ main . "t"
SELECT x.a, t.a FROM x: t, t: t
SELECT t2.a FROM t2: t
FROM (TABLE t), (DESCRIBE t), (DESCRIBE main.u)
WITH t AS (TABLE t) TABLE t
SELECT column_name FROM (SHOW main.t)
SELECT column_name, min FROM (SUMMARIZE t)
SELECT * FROM (SELECT a + 1, (a + 1) * 2, a IN (1, 2), count(*) OVER (), a::TEXT, (SELECT 1), 'x', t.a, {'a': 1}.a FROM t)
SELECT "(a + 1)" FROM (SELECT a+1 FROM t)
SELECT a, b FROM t ORDER BY COLUMNS(*) DESC
SELECT b, a FROM t ORDER BY * EXCLUDE (s), 1 LIMIT 2
SELECT b, a FROM t ORDER BY COLUMNS('^a$') LIMIT 2
SELECT DISTINCT ON (*) a FROM t
SELECT DISTINCT ON (COLUMNS('^a$')) a FROM t
SELECT list(a ORDER BY ALL), list(b ORDER BY COLUMNS('^a$'), b) FROM t
SELECT COLUMNS(lambda c: c LIKE 'd%') FROM t
SELECT coalesce(*COLUMNS(['a', 'b'])), coalesce(UNPACK(COLUMNS(['a', 'b']) + 1)), [UNPACK(COLUMNS('^[ab]$'))] FROM t
SELECT a IN (*COLUMNS(['a', 'b'])) FROM t
SELECT * NOT LIKE 'a%' FROM t
SELECT ARRAY(SELECT a FROM t ORDER BY b DESC, a), ARRAY(SELECT DISTINCT a FROM t ORDER BY 1), ARRAY(SELECT c FROM u WHERE u.a = t.a ORDER BY c) FROM t
SELECT ARRAY(SELECT a FROM t UNION SELECT 9 ORDER BY a DESC LIMIT 2), ARRAY(SELECT a FROM t WHERE false)
SELECT [x + a FOR x IN [1, 2, 3] IF x > a], [x * i FOR x, i IN [1, 2] IF i > 1] FROM t
SELECT a IN (), a NOT IN [1, 2], a IN (SELECT unnest([1, 2])), a < ALL([2, 3]), a = ANY([b]) FROM t
SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY a DESC), percentile_disc([0.5]) WITHIN GROUP (ORDER BY b), mode() WITHIN GROUP (ORDER BY a) FROM t
SELECT sum(a) OVER (ORDER BY a RANGE BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE GROUP), count(*) OVER (ORDER BY a GROUPS BETWEEN 1 PRECEDING AND 2 FOLLOWING EXCLUDE TIES), sum(a) OVER (ORDER BY a ROWS BETWEEN CURRENT ROW AND CURRENT ROW) FROM t
SELECT list(DISTINCT a ORDER BY a DESC) FILTER (b > 0) OVER w, lag(a, 1, -1 IGNORE NULLS) OVER (ORDER BY a, b), rank(ORDER BY b) OVER () FROM t WINDOW w AS (PARTITION BY s)
SELECT sum(COLUMNS('^[ab]$')) OVER (PARTITION BY s) FROM t
SELECT a, b, grouping() FROM t GROUP BY GROUPING SETS ((b), (a, b), (a))
SELECT count(*) FROM t GROUP BY ()
SELECT a, count(*) FROM t GROUP BY *
SELECT a + 1 FROM t UNION SELECT c FROM u ORDER BY A+1
SELECT t.a FROM t UNION SELECT u.c FROM u ORDER BY u.c
(SELECT a FROM t ORDER BY a LIMIT 3) OFFSET 1
((SELECT a FROM t UNION SELECT 7 ORDER BY 1 LIMIT 3) ORDER BY 1 DESC) LIMIT 1
(SELECT DISTINCT a FROM t) ORDER BY a
VALUES (1, 'a'), (2, 'b') ORDER BY 1 DESC LIMIT 1
SELECT col0, valueslist.col0 FROM (VALUES (1)) valueslist
SELECT * FROM VALUES (1), (2) v(x), t
SELECT j.q, j FROM (t JOIN u USING (a)) j(q)
FROM t USING SAMPLE 100 PERCENT (bernoulli, 3)
FROM t TABLESAMPLE reservoir(1000 ROWS) REPEATABLE (0)
FROM t USING SAMPLE 0.00000001% (bernoulli)
PIVOT u ON s USING sum(c) GROUP BY a
PIVOT u ON s || 'é', a USING sum(c)
PIVOT u ON (s, a) USING sum(c)
FROM u PIVOT (count(*) FOR (a, c) IN ((1, 2), (1, 10)))
PIVOT u ON a = 1 USING sum(c)
PIVOT u ON s || 'x' IN ('ax') USING sum(c)
PIVOT u ON a IN (SELECT a FROM t WHERE a IS NOT NULL GROUP BY a ORDER BY a DESC) USING sum(c)
PIVOT t JOIN u ON t.a = u.a ON c USING count(*) GROUP BY b
WITH x AS (FROM u), y AS (PIVOT x ON s USING sum(c)) PIVOT (FROM y) ON a
WITH unused AS (PIVOT u ON s) SELECT 1
PIVOT u ON s IN ('{a}' AS "x y", b) USING sum(c) AS total, max(c)
PIVOT u USING sum(c) GROUP BY a
UNPIVOT t ON (a, b) AS x, (b, a) AS y INTO NAME n VALUE v, w
UNPIVOT t ON (a, b), (b, a) INTO NAME n VALUE v, w
UNPIVOT (SELECT a, b FROM t) ON COLUMNS(*)
UNPIVOT (SELECT a, b, s FROM t) ON * EXCLUDE (s)
UNPIVOT t ON a + 1, b::INT
FROM t UNPIVOT INCLUDE NULLS (v FOR n IN (a AS 'x y', b))
FROM query_table('t') x, LATERAL query('SELECT 1 AS z') y
SELECT count FROM histogram_values(t, a, bin_count := 2)
FROM x: range(2) WITH ORDINALITY
WITH RECURSIVE r(k, v) USING KEY (k, max(v)) AS (SELECT 1, 1 UNION ALL SELECT k, v + 1 FROM r WHERE v < 3) FROM r
WITH RECURSIVE r AS (WITH s AS (SELECT 1 AS n) FROM s UNION ALL SELECT r.n + s.n FROM r, s WHERE r.n < 3) FROM r
WITH RECURSIVE t AS (SELECT a FROM t UNION SELECT a + 1 FROM t WHERE a < 4) FROM t
WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT 2.5) FROM r
SELECT alias(a), alias(a + 1), s.upper(), (s).upper(), t.s.upper().lower() FROM t
SELECT '{"a":{"b":1}}' -> 'a' ->> 'b', '{"a":{"b":1}}' -> 'a' -> 'b', a FROM t
SELECT a FROM t JOIN BY (TYPE right_anti) u USING (a)
SELECT (SELECT max(c) FROM u WHERE u.a = t.a), count(*) FROM t GROUP BY (select MAX(C) from U where u.a=t.a)
SELECT extract(YEAR FROM dt), extract(epoch FROM dt), date(dt), if(a > 1, 1, 2), ifnull(a, 1), position('a' IN s), trim(LEADING 'a' FROM s), s COLLATE "nocase" FROM t
