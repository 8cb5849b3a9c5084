-- Demand in the half hour before and after each of New York's worst downpours began.
SELECT w.hour, w.rain_mm, count(*) FILTER (t.requested_at < w.hour) AS requests_before,
    count(*) FILTER (t.requested_at >= w.hour) AS requests_after, max(t.surge) AS peak_surge
FROM weather w
JOIN cities c USING (city_id)
JOIN trips t
    ON t.requested_at BETWEEN w.hour - INTERVAL 30 MINUTE AND w.hour + INTERVAL 30 MINUTE
WHERE c.name = 'New York' AND w.rain_mm >= 18 AND t.city_id = c.city_id
GROUP BY w.hour, w.rain_mm
ORDER BY w.hour
