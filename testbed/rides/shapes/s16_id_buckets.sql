-- A checksum of each thousand ids, to compare with a copy of the table.
SELECT trip_id // 1000 AS bucket, count(*) AS payments, sum(amount) AS amount
FROM payments
GROUP BY bucket
ORDER BY bucket
