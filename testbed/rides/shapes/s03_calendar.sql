-- Premium trips on each day of a fortnight, with a row for days that had none.
WITH calendar AS (
    SELECT d::DATE AS day
    FROM generate_series(DATE '2025-11-17', DATE '2025-11-30', INTERVAL 1 DAY) AS days(d)
)
SELECT c.day, count(t.trip_id) AS trips, coalesce(sum(t.fare), 0) AS fares
FROM calendar c
LEFT JOIN trips t ON t.requested_at::DATE = c.day AND t.product = 'premium'
GROUP BY c.day
ORDER BY c.day
