-- MariaDB: one row by its key, whole.
SELECT * FROM part WHERE p_partkey = $part_id
