-- How long riders wait at airports, by country.
SELECT c.country, t.product, count(*) AS trips,
    median(epoch(t.picked_up_at) - epoch(t.requested_at)) AS median_seconds,
    quantile_cont(epoch(t.picked_up_at) - epoch(t.requested_at), 0.95) AS p95_seconds
FROM trips t
JOIN zones z ON z.zone_id = t.pickup_zone_id
JOIN cities c ON c.city_id = z.city_id
WHERE z.kind = 'airport' AND t.picked_up_at IS NOT NULL
GROUP BY 1, 2
ORDER BY 1, 2
