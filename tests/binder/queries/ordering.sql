select -a as a from t order by a
select -a as a from t order by a+0
select -a as a from t order by t.a
select u, u.a from u order by u
select s collate nocase = 'b', s collate nocase from t order by s collate nocase, b
select distinct on (a) a, b from t order by a, b desc
select distinct on (a%2) b from t order by b
select distinct on (1) s, b from t order by 1, 2
select distinct a from t order by b
select distinct a+1 from t order by a+1
select * from t order by b limit 1 offset 1
select * from t order by b offset 2 rows fetch first 1 row only
select * from t order by b limit 50%
select * from t order by b limit 50 percent
select * from t order by b limit 1+1
select * from t order by b limit all
select * from t order by b limit null offset null
values (1,'a'),(2.5,null) order by 1 desc limit 1
select #1, #2 from u order by #2
select 1 a, 1 b, a, a from t order by 2
select a as x from t order by alias.x
select a b, b a from t order by a, b
select * from t order by * desc
select distinct s collate nocase from t where a=1
select position, columns, cube, escape, "current_date", current_date, user, "null", unknown, partition, replace, exclude, sample, top, format, start, "(" from k
select year from k order by year desc nulls first, top
select * from u window w as (), x as (order by a) order by a
select distinct(a), s from u
select * from u order by a desc nulls first limit 2 offset 1
select * from u limit 0
select * from u order by a offset 1
select * from u order by a fetch first row only
select * from u order by a limit 2.5
select * from u order by a limit '2'
select * from u order by a limit 2*25 %
select * from u order by a limit 5%3
from u select distinct s order by s
select b, a from t order by #1
select a from u order by (1)
select a, c from u order by +2, 1
select a, c from u order by 1+1, c
select a x, c x from u order by x
select a, c a from u order by a
select s, upper(s) from u order by 2 collate nocase desc
select distinct on (x) a%2 x, c from u order by x, c desc limit 1
select (a,b) is null, (a,b) is distinct from (2,null), (a,b) between (1,1) and (2,2) from t
select a, b from t order by a descending nulls first, b ascending
select a descending, list(b order by b descending) from t group by 1 order by descending descending
SELECT a FROM w ORDER BY a FETCH NEXT 2 - 1 ROWS ONLY OFFSET 1
SELECT a + 1 FROM t UNION SELECT c FROM u ORDER BY (a+1) DESC
