-- PostgreSQL: the figures of one tile of a dashboard.
SELECT count(*) AS orders, sum(o_totalprice) AS spent, max(o_orderdate) AS latest
FROM orders
WHERE o_custkey = $customer_id AND o_orderdate >= $since
