-- Operations: last week in each city.
SELECT c.name, count(*) AS requests,
    count(*) FILTER (t.status = 'completed') / count(*) AS completion_rate,
    avg(t.surge) AS mean_surge, count(DISTINCT t.driver_id) AS active_drivers
FROM trips t JOIN cities c USING (city_id)
WHERE t.requested_at >= TIMESTAMPTZ '2025-12-22 00:00:00+00'
    AND t.requested_at < TIMESTAMPTZ '2025-12-22 00:00:00+00' + INTERVAL 7 DAY
GROUP BY c.name
ORDER BY requests DESC, c.name
