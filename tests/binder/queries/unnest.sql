select * from t, unnest(l) x(v) where a=1
select * from t, unnest(l) with ordinality x(v,n)
select a, x from t, unnest(l) x
select unnest from t, unnest(l)
select * from t, range(a)
select * from range((select max(a) from t))
select * from generate_series(1,3) g(i) join t on i=a
select r.range from range(2) r
select a, unnest(l), unnest([7,8,9])+a from t
select unnest(st), a from t
select unnest([st], recursive:=true) from t
select * from (select a, unnest(l) v from t) where a=1 and v>1
select a, unnest(list(b)) from t group by a order by 1,2
select unnest(l) x from t order by x desc limit 2
select generate_subscripts(l,1), regexp_split_to_table('a b',' ') from t
select "{x}", z from (select a "{x}", [a] q from t), unnest(q) y(z)
select unnest(l) x, count(*) from t group by x
select i from range(3) t(i) where i in (from range(2))
select distinct unnest(l)%2 from t
select unnest(l), row_number() over (order by b) from t
select unnest(l)+(select 1), (select max(c) from u where u.a=t.a) from t
select unnest([[1,2],[3]], max_depth:=2), unnest(null), unnest([])
select unnest([{'a':1,'b':[1,2]}], recursive:=true), 5
select x.a from (select unnest([{'a':1}]) x)
select * from t left join unnest(l) x(v) on v>1
select * from t, lateral generate_series(1,a) g, lateral (select g+1) z(y)
select * from u, json_each('[1]') j where j.key='0'
select a = any(select unnest(l)), a > any(l), a = all([]) from t
