-- MariaDB and Parquet.
SELECT s_name, s_phone, n_name
FROM supplier LEFT JOIN nation ON n_nationkey = s_nationkey
WHERE s_suppkey = $supplier_id
