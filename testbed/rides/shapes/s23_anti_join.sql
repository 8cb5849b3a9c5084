-- Drivers in each country who have had no request since mid-December.
SELECT c.country, count(*) AS idle_drivers, min(d.joined_on) AS longest_serving
FROM drivers d JOIN cities c USING (city_id)
WHERE NOT EXISTS (
    SELECT 1 FROM trips t WHERE t.driver_id = d.driver_id AND t.requested_at >= '2025-12-15'
)
GROUP BY c.country
ORDER BY c.country
