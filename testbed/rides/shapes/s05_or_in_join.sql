-- Trips that began or ended at a Swiss stadium.
SELECT z.name, count(*) AS trips, avg(t.surge) AS mean_surge
FROM zones z
JOIN cities c USING (city_id)
JOIN trips t ON t.pickup_zone_id = z.zone_id OR t.dropoff_zone_id = z.zone_id
WHERE z.kind = 'stadium' AND c.name = 'Zürich'
GROUP BY z.name
ORDER BY z.name
