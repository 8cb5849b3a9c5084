select * from t full join u using (a)
select * from t full join u using (a) full join w using (a)
select * from t right join u using (a,s) left join w using(a)
select * from t natural full join u
select * from t join w using (a)
select * from t right join w using (a)
select * from t left join lateral (select t.a+1 x) on x>2
select * from t a, u b join w c on b.a=c.a
select * from t a, u b right join w c on b.a=c.a
select * from t join u join w on u.a=w.a on t.a=u.a
select * from t left join (u join w using (a)) using (a)
select * from (t join u using (a)) x(p,q)
select * from ((select 1 a) x join u using (a))
select * from t semi join u using (a)
select * from t anti join u on t.a=u.a
select * from t left join u on t.a=u.a and u.c in (select b from t)
select * from t left join u on exists (select 1 from w where w.a=t.a and w.a=u.a)
select * from t full join u on t.a=(select max(a) from w where w.a=u.a)
select * from t join u on t.a=(select min(a) from w)
select * from t asof join u using (a) where b=10
select * from t asof left join u on t.a>=u.a and t.s=u.s where c is null
select * from t positional join u
select t.a from t join by (type left) u on t.a=u.a
select count(a) from t left join u using (a) where a in (select a from w) or exists (select 1 from u x where x.a=u.a)
select * from u as "select" join t key using (a)
from u join t using (a) select a, count(*) group by a
from u natural join t natural join w
from u cross join w x, t y left join w z on y.a=z.a
from u inner join t on true left outer join w on w.a=u.a
from u natural semi join t
from u natural left join (select 1 zz, 1 a)
select a from u join t using (a), (select 1 z)
select u.a, a from u right join t using (a) group by all
select a, count(*) from u full join t using (a) group by a order by a
select * from u join t using (a) join (select 1 a, 'a' s) x on x.s=u.s
select * from (u cross join (select 5 e) x) join w using (e)
select * from u join w on u.a=w.a join (select 5 e) x using (e)
select (select count(*) from u left join w on w.a=u.a and w.a=t.a) from t
select t.a, x from t cross join lateral (values (a),(b)) v(x)
select u.a, w.a from u asof join w on u.a>=w.a where u.c>20 and e=5
from u asof right join w using (a)
from u asof anti join w on u.a>=w.a
select count(*) from u positional join w
select count(*) from u asof join w on u.a>=w.a
select * from ((values (1)) x cross join u)
select a from t, where a = 1
SELECT main.w.a, x.w.a FROM w, (SELECT {'a': 7} AS w) AS x
SELECT to_json(z) FROM (FROM (SELECT a AS "A" FROM w) RIGHT JOIN u USING (a)) AS z
FROM w JOIN u POSITIONAL JOIN (SELECT 7 AS z) USING (a)
FROM w ASOF JOIN u ASOF JOIN (SELECT a AS q FROM w) ON u.a >= q ON w.a >= u.a
FROM (VALUES (1) AS v(a) JOIN w USING (a)), SELECT e
SELECT unnamed_subquery.col0, e FROM VALUES (1), (2), JOIN w ON true
