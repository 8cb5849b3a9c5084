-- SQLite and Parquet.
SELECT c_name, c_mktsegment, n_name, r_name
FROM customer
JOIN nation ON n_nationkey = c_nationkey
JOIN region ON r_regionkey = n_regionkey
WHERE c_custkey = $customer_id
