-- PostgreSQL: the children of one row.
SELECT l_linenumber, l_partkey, l_quantity, l_extendedprice * (1 - l_discount) AS net, l_shipdate
FROM lineitem
WHERE l_orderkey = $order_id
ORDER BY l_linenumber
