-- PostgreSQL: one customer's latest rows.
SELECT o_orderkey, o_orderdate, o_orderstatus, o_totalprice
FROM orders
WHERE o_custkey = $customer_id
ORDER BY o_orderdate DESC, o_orderkey DESC
LIMIT 5
