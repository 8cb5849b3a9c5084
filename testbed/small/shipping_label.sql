-- PostgreSQL, SQLite and Parquet: each table gives the key of the next.
SELECT o_orderkey, o_orderpriority, c_name, c_address, n_name
FROM orders
JOIN customer ON c_custkey = o_custkey
JOIN nation ON n_nationkey = c_nationkey
WHERE o_orderkey = $order_id
