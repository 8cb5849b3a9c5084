select a, t.a, u.a, t.*, u.* from t full join u using (a)
select * exclude (t.a) from t join u using (a)
select * exclude (u.a) from t full join u using (a)
select * exclude (t.a) from t full join u using (a)
select * exclude (a) from t full join u using (a)
select * exclude a from t
select * exclude (l,st) replace (a+1 as b) rename (s as z) from t
select t.* exclude (a), u.* replace (c*2 as c) from t, u
select * from (select * rename (a as z) from u) where z=1
select st.k, t.st.k, (st).M, st['k'], st.* from t
select count(*) filter (where a>1), sum(b) filter (a>1), count(distinct a) filter (b>0), median(a) filter (b>0), list(a order by b desc), string_agg(distinct s, ',' order by s), arg_max(a,b), quantile_cont(a,[0.5]), mode() within group (order by a), percentile_cont(0.5) within group (order by b), max(a,2), count(), count(null), count(t.*) from t
select columns('a|c')+1, min(columns(* exclude s)) over () from u
select * from (select columns('(a|c)') as 'x_\1', columns(['s']) from u) where x_a=1
select coalesce(*columns(['a','c'])), columns(lambda n: n like 's%') from u
select [unpack(columns(*)::varchar)] from u
select * from u where columns('a|c')>1 order by columns('a|c') desc
select * like 'a%', * not similar to 'a' from u
select columns(['c','a']) from u
select * from u order by columns(*) desc
select a from u order by columns(*) desc
select distinct on (columns('^a$')) * from u
select * replace (sum(c) as c) from u group by all
select * replace (c+1 as C) from u order by c desc
select * rename (a as z) from u order by z
select * rename (a as z) from u where z=1
select * replace (-c as c) from u order by c
select * except (a) from u
select sum(columns(*)) from w group by all
select columns(*)+columns(*) from w
select columns(w.*), columns(u.* exclude s) is null from w, u
select columns(*) as "x_\0" from w
select x_a from (select columns(*) as "x_\0" from w)
select row(*columns(*)), struct_pack(*columns(*)), a in (*columns(*)) from w
SELECT struct_pack(*COLUMNS(*)) FROM (SELECT a AS "A b", e FROM w)
SELECT COLUMNS([c FOR c IN (*) IF c LIKE 'd%']), COLUMNS(list_filter(* EXCLUDE (s), lambda c: c > 'r')) FROM t
SELECT COLUMNS('(.)') AS "\1_x", a_x + 1 FROM w
SELECT * REPLACE (0 AS w.a) FROM w, u
SELECT #3, #4 FROM w JOIN u USING (a)
SELECT x FROM (w JOIN u USING (a)) AS x
SELECT r FROM (w JOIN u USING (a)) AS x(p, q, r)
SELECT list(a ORDER BY COLUMNS(*) DESC), list(e ORDER BY ALL) FROM w
