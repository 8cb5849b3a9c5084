select a, sum(b) over w, rank() over (w order by b) from t window w as (partition by a)
select sum(b) over (order by b rows between 1 preceding and current row exclude ties), lag(b,1,0) over (order by b), first_value(a ignore nulls) over (order by b desc), count(*) filter (a>1) over (), list(b order by b) over (), count(distinct a) over () from t
select dt, sum(b) over (order by dt range between interval 70 day preceding and current row) from t
select a, b, row_number() over (partition by a order by b) rn from t qualify rn=1
select a, sum(b), sum(sum(b)) over (order by a) from t group by a qualify rank() over (order by sum(b))<3
select b, row_number() over () from (select b from t order by b desc)
select sum((select c from u where u.a=t.a)) over (order by (select t.b)) from t
select ntile(2) over (order by b), nth_value(a,2) over (order by b), lead(a,1,'5') over (order by b), sum(1) over (partition by 1 order by 1), row_number(order by b) over () from t
select a from t qualify row_number() over (order by b)=1 and b>0
select -a a from t qualify row_number() over (order by a)=1
select -a a, row_number() over (order by b) b from t qualify b=1
select sum(year) over (partition by rows order by range rows between 1 preceding and current row), sum(year) over (partition by year, rows) from k
select (select count(*) over () + t.a from u limit 1) from t
select row_number() over (order by b) in (select a from u) from t
select a, rank() over (partition by grouping(a) order by sum(b)) from t group by rollup(a)
select distinct count(*) over (partition by a) from t
select lag(a) over (order by b) - a, last_value(a) over w, sum(a) over (w range between unbounded preceding and unbounded following) from t window w as (order by b nulls first)
select sum(a) over (order by b rows a preceding), sum(a) over (order by b groups between 1 following and 2 following exclude no others) from t where a is not null
select max(a) over w2 from t window w1 as (partition by s), w2 as (w1 order by b)
select max(a) over (w1 partition by b) from t window w1 as (order by s)
SELECT count(*) OVER x FROM t WINDOW v AS (), x AS (v ORDER BY a),
SELECT sum(random()) OVER () = sum(random()) OVER (), unnest([random()]) = unnest([random()]) FROM w
SELECT sum(a) OVER (ORDER BY e ROWS BETWEEN current PRECEDING AND groups FOLLOWING) FROM (SELECT *, 1 AS current, 0 AS groups FROM w)
