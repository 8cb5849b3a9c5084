-- MariaDB: a few rows by their keys.
SELECT p_partkey, p_name, p_retailprice
FROM part
WHERE p_partkey IN ($part_id, $second_part_id, $third_part_id)
ORDER BY p_partkey
