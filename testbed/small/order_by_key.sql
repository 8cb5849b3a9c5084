-- PostgreSQL: one row by its key.
SELECT o_orderkey, o_custkey, o_orderstatus, o_totalprice, o_orderdate
FROM orders
WHERE o_orderkey = $order_id
