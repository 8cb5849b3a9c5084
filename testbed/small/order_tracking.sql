-- PostgreSQL: a join of two tables.
SELECT o_orderstatus, l_linenumber, l_shipmode, l_shipdate, l_receiptdate
FROM orders JOIN lineitem ON l_orderkey = o_orderkey
WHERE o_orderkey = $order_id
ORDER BY l_linenumber
