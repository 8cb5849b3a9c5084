-- December's cancellations by temperature, from the last reading before each request.
SELECT floor(w.temperature / 2) * 2 AS degrees, count(*) AS requests,
    count(*) FILTER (t.status = 'cancelled') AS cancelled
FROM trips t
ASOF JOIN weather w ON w.city_id = t.city_id AND w.hour <= t.requested_at
WHERE t.requested_at >= '2025-12-01'
GROUP BY degrees
ORDER BY degrees
