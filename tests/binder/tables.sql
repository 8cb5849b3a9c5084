create table t as from (values (1,10,'a',1.25::decimal(5,2),date '2020-01-01',0.1::float,[1,2],{'k':1,'M':'x'}),(2,20,'B',2.5,date '2020-03-01',0.2,[3],{'k':2,'M':'y'}),(2,null,'b',null,null,null,[],null),(null,30,null,-1,date '2021-01-01',1,null,{'k':null,'M':'z'})) v(a,b,s,d,dt,f,l,st);
create table u as from (values (1,100,'a'),(3,300,'c'),(null,null,'n'),(2,20,'b')) v(a,c,s);
create table w as from (values (1::bigint,5),(4,6)) v(a,e);
create table j as select '{"a":{"b":1},"c":[1,2],"s":"x"}'::json j, timestamp '2020-01-01 10:00' ts, timestamptz '2020-01-01 10:00+00' tz, uuid '00000000-0000-0000-0000-000000000001' id, map{'k':1} m;
create macro plus(x,y:=1) as x+y;
create macro total(x) as sum(x);
create type mood as enum('sad','ok');
create table k as select 1 "Order", 2 "end", 3 "é", 4 "a""b", 5 "$x", 6 as left, 7 as year, 8 as interval, 9 as "all", 10 as rows, 11 as range, 12 as map, 13 as filter, 14 as over, 15 as "at", 16 as lambda, 17 as position, 18 as columns, 19 as cube, 20 as a$b, 21 as escape, 22 as "current_date", 23 as user, 24 as "exists", 25 as "values", 26 as glob1, 27 as "null", 28 as unknown, 29 as partition, 30 as replace, 31 as exclude, 32 as sample, 33 as top, 34 as format, 35 as start, 36 as "(";
