pivot u on s using sum(c)
pivot u on s in ('a','b') using sum(c) x, count(*) y group by a order by a
select * from (pivot u on s, a using first(c))
with x as (from u) pivot x on s using sum(c) order by a limit 2
from u pivot (sum(c) for s in ('a' as p,'b')) z where a=1
from u unpivot (v for k in (a,c))
unpivot u on a, c into name k value v
unpivot u on columns(* exclude s)
pivot u on s in (select s from t where s is not null group by 1 order by 1) using sum(c)
pivot t on s using sum(a) group by d
pivot (from u where false) on s using sum(c)
select * from (unpivot (select a as name, c from u) on columns(*)) where name='c'
select * from (pivot u on s in ('a','b') using sum(c) group by a) where a=1
pivot u on a+1, s || 'x' using sum(c)
select * from u unpivot include nulls (v for k in (a as 'x', c)) z where s='a'
select * from (from u join w using (a)) pivot (sum(e) for s in ('a') group by a)
from u join w using (a) pivot (sum(e) for s in ('a'))
pivot u on s in (select distinct s from t order by 1), using sum(c)
PIVOT_LONGER w ON a, e::BIGINT AS z
FROM w CROSS JOIN (SELECT 'x' AS s) PIVOT (sum(e) FOR s IN ('x'))
SELECT count(*) FROM w TABLESAMPLE 1 UNPIVOT (v FOR k IN (a, e))
FROM w, range(2) WITH ORDINALITY UNPIVOT (v FOR k IN (range, ordinality))
