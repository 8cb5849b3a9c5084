-- Does rain raise prices in London?
SELECT CASE WHEN w.rain_mm IS NULL THEN 'unknown' WHEN w.rain_mm = 0 THEN 'dry'
        WHEN w.rain_mm < 4 THEN 'light' ELSE 'heavy' END AS rain,
    count(*) AS requests, avg(t.surge) AS mean_surge,
    avg((t.status <> 'completed')::INTEGER) AS lost_share
FROM trips t
JOIN cities c USING (city_id)
JOIN weather w ON w.city_id = t.city_id AND w.hour = date_trunc('hour', t.requested_at)
WHERE c.name = 'London' AND t.requested_at::DATE BETWEEN '2025-09-01' AND '2025-11-30'
GROUP BY rain
ORDER BY rain
