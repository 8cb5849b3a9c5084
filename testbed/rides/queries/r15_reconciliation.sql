-- Accounting: completed trips whose money did not arrive.
SELECT c.country, coalesce(p.state, 'no payment') AS problem, count(*) AS trips, sum(t.fare) AS owed
FROM trips t
JOIN cities c USING (city_id)
LEFT JOIN payments p USING (trip_id)
WHERE t.status = 'completed' AND t.requested_at >= '2025-10-01'
    AND p.state IS DISTINCT FROM 'settled'
GROUP BY ALL
ORDER BY ALL
