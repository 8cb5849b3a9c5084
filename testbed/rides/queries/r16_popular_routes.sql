-- Planning: the busiest routes in the biggest city.
SELECT a.name AS origin, b.name AS destination, count(*) AS trips, avg(t.distance_km) AS mean_km,
    count(*) / sum(count(*)) OVER () AS share
FROM trips t
JOIN zones a ON a.zone_id = t.pickup_zone_id
JOIN zones b ON b.zone_id = t.dropoff_zone_id
JOIN cities c ON c.city_id = a.city_id
WHERE c.name = 'New York' AND a.zone_id <> b.zone_id AND isodow(t.requested_at) <= 5
GROUP BY origin, destination
ORDER BY trips DESC, origin, destination
LIMIT 15
