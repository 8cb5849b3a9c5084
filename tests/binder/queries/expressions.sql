select a+1 as x, x*2 as y, y+x from t
select a+1 as x from t where x>2
select a+1 as b, b from t
select (a,b) in ((1,10),(2,null)), (a,b)=(2,null), (a,b)<(2,20) from t
select t from t
select to_json(u), u::varchar from u
select rowid, a from t where rowid>1
select plus(a), plus(a,y:=5), a.plus() from t
select total(a), geomean(a), wavg(a,b) from t
select l[1], l[1:2], l[:1], l[-1:], l[1:2:1], s[1], [a,b], {'x':a,y:b}, map{a:b} from t where a is not null
select l[::-1], l[:-:-1] from t
select list_transform(l, lambda x: x+a), list_filter(l, lambda x,i: i>1), [x*2 for x in l if x>1], [x*i for x,i in l if i>1], list_reduce([1,2], lambda a,b: a+b) from t
select list_transform([l], lambda x: list_transform(x, lambda y: y+len(x)+a)) from t
select list_transform([st], lambda x: x.k::varchar || '}{' || case when x.k=1 then 'a' end) from t
select list_transform([1,2], lambda x: x in (1,3) and x between 0 and 1)
select j->'a'->>'b', j->>'s' = 'x', j.a.b, j['c'][0], j->'c'->0, m['k'], m.k, json_extract(j,'$.a') from j
select 1 from j where 1=1 and j->>'s'='x'
select ts at time zone 'Asia/Tokyo', tz at time zone 'UTC', extract(epoch from ts), date_part('dow',ts), extract('year' from ts), extract(millisecond from ts), date_part(['year'],ts), tz>'2020-01-01', tz>date '2020-01-01', ts<'2020-01-01 10:00:00', id='00000000-0000-0000-0000-000000000001' from j
select extract(second from ts), extract(week from ts), extract(isodow from ts), extract(epoch from ts-ts), extract(doy from tz), extract(hour from ts::time) from j
from t select a, x: a+1
from x: u select x.a
table u
select case a when 1 then 'x' when 2 then 'y' end, case when a then 1 else 2.5 end, if(a>1,dt,'2000-01-01'), nullif(a,2), ifnull(b,0), greatest(a,d,1), coalesce(f,0), coalesce(dt,'2000-01-01') from t
select f=0.1, f in (0.1,0.2), f between 0.1 and 0.2, f=0.1::double, f in (0.1, 1e0), f between 0.1 and 2e0, d<2, d='1.254', d=1.251, a=1.0, a<1.5, a in ('1',2.5), a=3000000000, dt<='2020-01-01'::date+interval 60 day, dt<timestamp '2020-01-01 01:00' from t
select 'ok'::mood, 'ok'::mood > 'sad', 1::bit, x'41', e'a\nb', $$it's$$, 'infinity'::date, '0001-01-01 (BC)'::date, 'nan'::double, 1e308*10, 0.1::float, '24:00:00'::time, 1::uhugeint, 123456789012345678901234567890123456789012, timestamp with time zone '2020-01-01', '2020-01-01'::timestamp_ns, 1::decimal, 1::int1, '1'::double precision
select 2^3^2, -2^2, 5!, ~a, @a, a<<1, a>>1, a&1, a|2, a//2, a%2, a/2, +a, - -a, s^@'a', s~'a', s!~'a', s~~'a', s!~~*'A', s glob 'a*', s similar to 'a', s not like 'a' escape '$', l&&[1], l@>[1], a isnull, a notnull, a is not true, a not between 1 and 1 from t
select case when a>5 then 1//0 else 1 end, case when a>5 then 'x'::int end, case when a>5 then error('no') end from t
select current_date=today(), now()=current_timestamp, current_user, current_schema, localtimestamp is null, current_time is null
select (1,), (), row(1)
select a from t where a
select a from t where null
select memory.main.t.a, main.t.b, memory.t.s from t
from (describe u)
describe select a from u
select column_name, min from (summarize u)
select date_trunc('month',dt), datediff('day',dt,dt), strftime(dt,'%Y'), round(d,1), round(d), d*d, d/2, dt+1, dt-dt from t
select 1 in (), 1
select interval (a) day, interval '1' month, interval '1 day 2 hours', interval 1.5 second, -interval 1 day, interval 3 days + dt, interval '-1 month 3 days -00:00:01.5' from t
select 1 "select", 2 as from, 3 "a b", a as "{x}" from t
select a from t where s = e'a' and dt > e'2019-01-01'
select * from t where a in (1,null,2.5) or s not in ('a',null)
select * from u x(p,q) where p=1
select x from u x(p,q)
select * from information_schema.schemata where false
select * from query('select 1'), query_table('u')
select t.a from t, t t2 where t.a=t2.a and t2.rowid=0
select a from t where a between '1.4' and 2.5
select timestamptz '1800-01-01 00:00:00 Asia/Kolkata', timestamptz 'infinity', timestamptz '2020-01-01 01:02:03.5+02'
select "order", k.end, é, "a""b", "$x", k.left, year, interval, "all", rows, range, map, filter, over, k.at from k
select a$b from k
select exists, values from k
select 1 from k where interval = 8 and interval > 1
select start, format from k start
select * from u format
select * from u as values
select all a from u
select 1 top
select a<<-1 from u where false
select 'a\', 'b''c', e'\'', e'\x41\t', $a$x$$y$a$, N'x'
select {'a':{'b':1}}.a.b, [1,2][1], 'abc'[2], (1,2)[1], [[1]][1][1], {'a':1}::json->'a'
select {'a':{'b':1}}, {a:[{b:1}]}
select l[a:], l[:a], l[a:a], l[a::int:2] from t
select a::int[], a::varchar(3), a::decimal(4), a::numeric, a::float(53), a::int8, a::character varying, dt::timestamp(0), dt::timestamp without time zone from t where false
select '1'::interval day
select '1 day'::interval x
select decimal(5,2) '1.5', time '01:00', double precision '1', timestamp(0) '2020-01-01 00:00:00.6'
select date('2020-01-01'), timestamp '2020-01-01' + interval '1' hour * 2, interval (2) days, interval '2' years, interval 2 quarter, interval 1 millisecond
select interval '1.5' day, interval 1.9 hour, interval '-1' day, interval (null) day, interval 100000 day
select * from values (1,2) v(a,b)
from u, t select u.a, t.b where u.a=t.a
select s from t where s in ['a','b'] or s not in ['B'] or a in [] or a in [1.5, 2]
select case when a=1 then null end, case null when null then 1 else 2 end, coalesce(null), coalesce(null,null,a), case when a=1 then '1' else 2 end, case when a=1 then 1 else f end, case when a=1 then 1 else 300::smallint end, case when a=1 then s else null end from t
select greatest(a,'5'), least(dt,'2020-02-02'), greatest(f,1), coalesce(d,100000), coalesce(a::tinyint,1000), coalesce(a::utinyint,-1) from t
select a::utinyint=-1, a::utinyint<300, a::hugeint>1e30, d=1000000, f=16777217, f>1e0, a=true, (a>1)=1, (a>1)='t', s=null from t
select dt::timestamp_s='2020-01-01', dt::timestamp=date '2020-01-01', dt::timestamp='2020-01-01 00:00:00+02', dt=timestamptz '2020-01-01', dt='2020-1-1', dt<'infinity' from t
select 1/0, 0/0, -0.0::double, 1/3::float, 'a'||null, 2147483647::int::bigint+1, 0.1+0.2, 1e-320, 3.4e38::float, 'a' like 'a', length('é'), '\xff'::blob, uuid '00000000-0000-0000-0000-00000000000A', '{"a": 1}'::json, time '01:02:03.5', timestamp '0001-01-01', date '9999-12-31'+1
select concat(a,'x',null), s||1, format('{}{}',a,s), printf('%d',a), regexp_extract(s,'(a)',['g']), strptime('2020','%Y'), list_aggregate(l,'sum') from t
select u.s.upper() from u
select [a]::int array, [b]::decimal(9, 2) array[1] x, cast([a] as int array), {'k': [a]}::struct(k int array) from t
SELECT a BETWEEN ASYMMETRIC 1 AND 2, a OPERATOR(*) 1 + 2, OPERATOR(-) a + 1, 2 ^ @ a + 1, s ~~ 'a$%' ESCAPE '$' FROM t
SELECT a::NATIONAL CHAR VARYING, a::SETOF INT, INT[] '[1]', STRUCT(x INT) '{x: 1}', main.mood 'ok', TIMESTAMP(3) WITHOUT TIME ZONE '2020-01-01' FROM t
SELECT a AS select, b AS not, s drop, d values, f 🦆, s COLLATE 'nocase' = 'b' FROM t lock WHERE lock.a > 0
SELECT v.K, v.k, ({'K': a}::JSON).K, (MAP {'K': a}).K FROM (SELECT a, {'K': a}::JSON AS v FROM t)
SELECT list_transform(l, (lambda x: x + 1)), list_transform(l, lambda x: alias(x)) FROM t
SELECT alias(A), alias(b) AS given, alias(substr(s, 1)), {'field': alias(d)}, upper(alias(t.f)) FROM t
SELECT alias(COLUMNS(*)), first(alias(COLUMNS(*))) OVER () FROM (SELECT a AS "One", c FROM u)
SELECT to_json(z), z.to_json() FROM (SELECT AB, #1 FROM (SELECT a AS "Ab" FROM w)) AS z
SELECT w.to_json() FROM w
SELECT own.twice(a), memory.own.twice(e), i FROM w, own.upto(2)
SELECT own.summed(a) FROM t GROUP BY s
SELECT current_query() FROM w
