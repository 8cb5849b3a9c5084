-- An incremental load: the trips since a watermark, two days before the last weather reading.
WITH watermark AS (SELECT max(hour) - INTERVAL 2 DAY AS loaded_until FROM weather)
SELECT t.trip_id, t.requested_at, t.city_id, t.status, t.fare
FROM trips t
WHERE t.requested_at > (SELECT loaded_until FROM watermark)
ORDER BY t.trip_id
