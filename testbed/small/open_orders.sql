-- SQLite and PostgreSQL: both tables have the parameter as a key.
SELECT c_name, o_orderkey, o_orderdate, o_totalprice
FROM customer JOIN orders ON o_custkey = c_custkey
WHERE c_custkey = $customer_id AND o_orderstatus = 'O'
ORDER BY o_orderkey
