-- PostgreSQL, SQLite and MariaDB: a join of four tables.
SELECT c_name, o_orderdate, l_linenumber, p_name, l_quantity, l_extendedprice
FROM orders
JOIN customer ON c_custkey = o_custkey
JOIN lineitem ON l_orderkey = o_orderkey
JOIN part ON p_partkey = l_partkey
WHERE o_orderkey = $order_id
ORDER BY l_linenumber
