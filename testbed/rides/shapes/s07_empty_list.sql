-- A dashboard's totals for the chosen drivers, before the user has chosen any.
SELECT count(*) AS trips, coalesce(sum(t.fare), 0) AS fares, count(DISTINCT z.city_id) AS cities
FROM trips t JOIN zones z ON z.zone_id = t.pickup_zone_id
WHERE t.driver_id = ANY ([]::INTEGER[])
