-- Parquet: two small files of reference data.
SELECT n_name, r_name
FROM nation JOIN region ON r_regionkey = n_regionkey
WHERE n_nationkey = $nation_id
