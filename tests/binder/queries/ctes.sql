with recursive r(n) as (select 1 union all select n+1 from r where n<5) select * from r, r r2 where r.n=r2.n
with recursive r as (select a from u where a=1 union select u.a from r join u on u.a=r.a+1) from r
with recursive r(k,v) using key (k) as (select 1,0 union all select k, v+1 from r where v<3) from r
with recursive r as (select 1 n) from r
with recursive u as (select a+1 a from u) from u
with u as (select a+1 a from u) from u
with x as (select 1 a) select * from (with x as (select a+1 a from x) from x), x
with x(p) as materialized (select a, sum(b) from t group by a) from x, x y
with x as (select random() r) select a.r=b.r from x a, x b
select (with x as (select t.a+c v from u) select max(x.v+y.v) from x, x y) from t
select ((select 1) union (select 1)), (with x as (select 2) from x), (from u select max(a))
with recursive r as (with x as (select 1 n) from x union all select n+1 from r where n<3) from r
select a, (with recursive r(n) as (select t.a union all select n+1 from r where n<3) select sum(n) from r) from t
with recursive r(n) as (select 1 union all (with y as (select max(n) m from r) select y.m+1 from y, y z where y.m<3)) from r
select * from (with x as (from u) from x order by a limit 1)
with x as (from u) (select a from x) union (select c from x) order by 1 limit 2
with "X" as (select 1 "A") select x.a from X
with x as not materialized (select a, count(*) c from t group by a) from x join x y using (a)
with x(a,b,c) as (select 1,2) from x
with x as (select 1,1), y as (from x, x z) from y
with recursive r(n,s) as (select 1,'a' union all select n+1.5, s||'b' from r where n<3) from r
with recursive r(n) as (select 1 union select 2 union select n+1 from r where n<4) from r
with recursive r(n) as (select 1 union all select n+1 from r) from r limit 3
with recursive r(n) as (select 1 union all select r.n+q.n from r, r q where r.n<9) from r
with recursive r(k,v) using key (k, max(v)) as (select 1,0 union all select k, v+1 from recurring.r where v<3) from r
with recursive r(n) as (select 1 union all select n+1 from r where n<3), q(m) as (select n from r union all select m+10 from q where m<20) from q
(with x as (from u) select a from x) order by a limit 1
(with x as (from u) select a from x limit 2) order by a limit 1
(with x as (from u) select a from x order by a desc) limit 1
WITH unread AS (FROM missing), neither AS (FROM unread), FROM w
WITH RECURSIVE c AS (SELECT 1 AS n FROM w UNION SELECT 1.2) SELECT count(*) FROM c
WITH RECURSIVE c(k, v) USING KEY (k) AS (FROM w UNION ALL SELECT 1, 2) FROM c
WITH RECURSIVE c(k, v) USING KEY (k, v: count(k)) AS (FROM w UNION ALL SELECT k, v + 1 FROM c WHERE v < 8) FROM c
WITH RECURSIVE c(k, v) USING KEY (k, list(v)) AS (FROM w UNION ALL SELECT k, c.v + len(r.v) FROM c JOIN recurring.c AS r USING (k) WHERE c.v < 8) SELECT k, list_sum(v) FROM c
WITH c AS (FROM t WHERE a > 1) FROM rows_of(c), rows_of('c')
WITH l AS (SELECT l FROM t) FROM l, unnest(l)
