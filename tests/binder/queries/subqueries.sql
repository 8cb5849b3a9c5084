select a as x, (select x+1) from t
select (a,b) in (select a,c from u), (a,b) not in (select a,c from u) from t
select a from t where (a,s) in (select a,s from u)
select a from t where (a,s) not in (select a,s from u)
select (a,b) > any (select a,c from u) from t
select a > all (select a from u), a < any(select a from u), a = any([1,null]), a = any([1,3]), a <> all(l), a in l, a in [1,5], s in 'abc' from t
select '2020-01-01' in (select dt from t), null in (select a from u), 1 in (select d from t)
select x from (select 1 a, 2 b) x
select x from (select s collate nocase x from t) where x='B'
select list(b) from (select b from t order by b desc)
select * from (select b from t order by b desc) limit 2
select * from t order by b limit (select 2) offset (select 1)
select * from t, lateral (select c from u where u.a=t.a order by c limit 1)
select * from t, (select t.a) x
select (values (a)), a in (values (1),(3)) from t
from (values ((select max(a) from t)), (5))
select array(select a from u order by a desc), array[1,2], array(select c from u where u.a=t.a) from t
select trim(leading 'a' from s), trim(s,'a'), trim(from s), position('a' in s), substring(s for 1), substr(s,1), overlay(s placing 'x' from 1), try(ln(a-1)), try_cast(s as int), left(s,1), right(s,1), prefix(s,'a'), suffix(s,'a'), mod(a,2), main.lower(s), instr(s,'a') from t
select date, first, "order", value, key, text from (select 1 date, 2 as first, 3 "order", 4 as value, 5 as key, 6 as text)
select x+1, coalesce(x,'a') from (select null x)
select exists(select 1 from u where u.a=t.a limit 0), not exists(select max(a) from u where false) from t
select * from t order by (select c from u where u.a=t.a), b
select * from t where a in ((select a from u)) and a in ((select 1),(select 2)) and ((select 1)+1)=2
select (select max(c) from u where u.a=t.a) m from t where m>0 order by m
select * from u where a in (select * from (values (1)) v) order by (a, c)
select s::varchar collate nocase = 'A', cast(s collate nocase as varchar)='A', cast(s collate nocase as varchar) in (select 'A') from t
select x='A', y='A' from (select st.x::varchar x, z[1] y from (select {'x': s collate nocase} st, [s collate nocase] z from t))
select * from (values (1::tinyint),(1)), (values (1.5),(100)), (values (null),(null)), (values ('1'),(null))
select a k from t where (select k)>1
select a k from t order by (select k)
select (select a from (select 5 z) where a=1) , 7 z from t
select (select c from (select 1) where c=1) from (select 1 c) 
select (select 2 a where a=1) from t
select (select 5 b from w where b=10 limit 1) from t
select (select 5 b from w order by b+1 limit 1) from t
select (select b from (select 5 b, b+1 z)) , (select z from (select 5 b, b+1 z)) from t
(select * from u order by a limit 3) order by c desc limit 2
(select * from u limit 3) order by c
(select a from u) order by c
(select a from u order by c) limit 2
select * from ((select a from u) order by a limit 1) x
select (select x from (values (t.a),(t.b)) v(x) order by x limit 1) from t
select (select max(t.a+(select 1))) from t
select l = [1,2], st = {'k':1,'M':'x'}, l in ([1,2],[3]), l in (select l from t), st in (select st from t) from t
select (a,b) in (select (a,c) from u), (a,b) = (select (1,10)) from t
select a from t where (a,b) <> all (select a,c from u)
select a from t where (a,b) = all (select a,c from u where a=2)
select a from t where (a, (select 'a')) in (select a,s from u)
select 9007199254740993::bigint::double=x, x=9007199254740993, x=0.1 from (select a*0.1::double x from t)
select x=9007199254740993, x in (9007199254740992, 1e0) from (select 9007199254740992+a x from t)
select w.a, w from w, (select 1 w) z
select é, É, "É"+1 from (select 1 é), (select 2 É)
(select -a a from u) order by a+0
(values (2),(1)) order by 1
SELECT x IN (SELECT a, s FROM u), x NOT IN (SELECT a, s FROM u) FROM (SELECT (a, s) AS x FROM t)
SELECT column_name FROM (DESC w) UNION ALL SELECT column_name FROM (SHOW SELECT c FROM u)
SELECT * FROM summary((FROM w))
SELECT e.rowid, e.key FROM j, json_each(j.j, '$.c') AS e
SELECT (SELECT max(c) AS t FROM (SELECT *, 1 AS w FROM u) WHERE a = t.a AND a = w.a) FROM t, w
SELECT b FROM t WHERE (a, s) <> ANY (SELECT a, s FROM u WHERE a IS NULL)
SELECT column_name FROM (DESCRIBE FROM w, u) UNION ALL SELECT column_name || max FROM (SUMMARIZE FROM w, u)
