select a+1 as x, count(*) from t group by x having x>2
select sum(a) as a from t having a>1
select sum(b) as x, a from t group by a having x>10 order by x desc
select a, sum(b) from t group by all order by all
select a+1, s, sum(b)+1, 5 from t group by all order by all desc
select a from t group by all
select 1 from t group by all
select (select sum(t.a)) from t
select a, (select sum(t.b)+max(c) from u) from t group by a
select (select sum(t.b+u.c) from u) from t
select a from t group by a having exists (select 1 from u where u.c>sum(t.b))
select a, (select count(*) from u where u.a=t.a) from t group by rollup(a)
select a+1, (select count(*) from u where u.a=t.a+1) from t group by a+1, a
select (select max(c) from u where u.a=t.a), count(*) from t group by 1
select (select max(c) from u where u.a=t.a) x, count(*) from t group by x order by x
select (select max(c) from u where u.a=t.a), count(*) from t group by all
select (select 1), count(*) from t group by all
select a, s, grouping(a,s), sum(a) from t group by cube(a,s)
select a, s, count(*) from t group by grouping sets ((a),(s),(),(a,s),(a))
select a, s, b, count(*) from t group by a, rollup((s,b)), grouping sets (cube(a))
select count(*) from t group by ()
select a, grouping(a) from t group by a
select 1, count(*) from t group by rollup(1)
select 'x' k, count(*) from t group by rollup(k)
select 1 from t where false group by 1
select 1 from t having true
select count(*), 2 from t where false group by 2
select count(*) from (select s collate nocase x from t) group by x
select count(*) from t using sample 2 rows
select count(*) from t tablesample reservoir(2 rows) repeatable(1)
select count(*) from t using sample 100% (bernoulli, 1)
select count(*) from t x tablesample 100 percent where a=1
select "a b"+1, "count_star()" from (select 1 "a b", count(*) from t)
select sum((select c from u where u.a=t.a)) from t
select a between 1 and 2, count(*) from t group by a between 1 and 2 having a between 1 and 2
select l[1], count(*) from t group by l[ 1 ]
select st.k from t group by st
select a%2 k from t group by k order by a%2
select * from u group by 1,2,3
select sum(a) export_state is null from t
select a, from t group by a,
select sum(a) filter (b in (select c from u)) from t
select sum(a) x, x+1 y from t having y>0 order by y
select sum(b), (select 1) from t where false group by all
select sum(b), 1 from t where false group by all
select (select sum(c)+t.a from u group by all) from t
select (select sum(c) from (select sum(c) c, t.a from u where false group by all)) from t
select s.upper().lower().concat('x'), t.s.upper(), ('a').upper(), l.list_sum() from t
select count(*) from t, u where t.a = u.s::int and false
select max(s collate nocase), x from t, (select 'A' collate nocase x) where s=x group by x
select sum(1), sum(null), max('a'), avg(1.5), list(1), count(distinct 1), min(null) from t
select -sum(b) b from t group by a having sum(b)>10 order by sum(b)
select a+1 a from t group by a+1 having a+1>2
select a+1 a from t group by a+1 having a>2
select b+1 a from t group by b having a>12
select (select max(c) a from u group by u.s having a=100) from t
select sum(all a), sum(distinct (a)) from u
select count(*) from u group by all having count(*)>1
select a from u group by a, a order by a, a desc
select (select sum(c) from u group by t.a) from t
select (select sum((select t.a)) from u) from t
select sum(a), (select sum(t.a)+(select min(t.b))) from t
select a, (select c from u where u.a=t.a) from t group by cube(a) having exists(select 1 where t.a is null)
select a in (select a from u) x, count(*) from t group by a in (select a from u)
select sum(a) in (select a+2 from u), sum(a)>all(select a from u) from t
select a+1, grouping(a+1), grouping_id(a+1,s) from t group by rollup(a+1,s) order by grouping(s), 1
select a, sum(a) from t group by grouping sets((a),()) having grouping(a)=1 or a>1
select a k, grouping(k) from t group by rollup(k)
select s, count(*) from t group by (s, a), ()
select (a,s), count(*) from t group by (a,s)
select (a,s), count(*) from t group by 1
select row(a,s), count(*) from t group by row(a,s)
select count(*) from t group by rollup(row(a,s))
select distinct on (a%2) a%2, max(c) from u group by a order by 1,2
select count(w), count(distinct w), max(w) from w
select sum(a) as a from t a having a > 1
SELECT count(x.*), count(w.*) FROM w LEFT JOIN (SELECT a, c FROM u) AS x ON w.a = 1
SELECT count(w.*), count(u.*) FROM w FULL JOIN u USING (a)
SELECT a + 1, count(*) FROM t GROUP BY ALL HAVING a + 1 > 2 AND (b > 1 OR b IS NULL)
SELECT finalize(combine(x, x)) FROM (SELECT sum(a) EXPORT_STATE AS x FROM t GROUP BY s)
SELECT 42 AS x, x + 1, count(*) FROM t GROUP BY ROLLUP (x)
FROM w, (SELECT w.a, count(*) FROM u WHERE false GROUP BY ALL)
