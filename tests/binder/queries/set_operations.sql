select a, c from u union by name select s, a from t
select a from u union all by name select b from t union all by name select 1 z order by z, a, b
select a from t union select a from u intersect select a from w
select a from t except all select a from u order by 1
select a from t intersect all select a from t
(select a from t order by a limit 1) union all (select c from u order by c desc limit 1) order by a
select a from t union select c from u order by c
select a+1 from t union select c from u order by a+1
select * from (values (1),(null)) v(x) union all values (7)
select null, null from t union all select 1, null
select (select t.a), (select t.a from u group by t.a), (select t.a union select t.a), (select distinct t.a from u order by 1) from t
from u select * where a=1 union all from u where a=2
select * from (select 1::tinyint union all select 1000 union all select 1.5 union all select 'a') 
select * from (select 1.5::float union select 2::bigint union all select 1.1)
select * from (select 1 union all select 1.50 union all select 2e0 union all select 'x')
((select a from u order by c desc) limit 2) union all (select 9) order by 1
select a from u union all select c from u using sample 100% order by 1
select a from u union select c from u except select 1 union all select 2 intersect select 2 order by 1
values (1) union all values (2) order by 1 limit 1
from (values (1)) union all from (values (2))
select (select max(x) from (select t.a x union all select t.b)) from t
select * from u except (select * from u where a=1)
select * from ((select a from u) union (select c from u)) order by 1 limit 50% offset 1
