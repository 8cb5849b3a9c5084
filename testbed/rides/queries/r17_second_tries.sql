-- Product: after finding no driver in Berlin, how soon does a rider ask again?
WITH requests AS (
    SELECT t.status, t.surge, t.requested_at,
        lead(t.requested_at) OVER (PARTITION BY t.rider_id ORDER BY t.trip_id) AS next_at
    FROM trips t
    WHERE t.city_id = (SELECT city_id FROM cities WHERE name = 'Berlin')
)
SELECT surge > 1 AS surging, count(*) AS failures, count(next_at) AS came_back,
    avg(date_diff('hour', requested_at, next_at)) AS mean_hours
FROM requests
WHERE status = 'no_driver'
GROUP BY 1
ORDER BY 1
