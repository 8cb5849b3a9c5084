-- MariaDB: a join of three tables.
SELECT p_name, s_name, ps_availqty, ps_supplycost
FROM part
JOIN partsupp ON ps_partkey = p_partkey
JOIN supplier ON s_suppkey = ps_suppkey
WHERE p_partkey = $part_id
ORDER BY ps_supplycost, s_suppkey
