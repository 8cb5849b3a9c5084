-- A live feed of the latest twenty trips.
SELECT t.trip_id, t.requested_at, t.status, c.name AS city
FROM trips t LEFT JOIN cities c USING (city_id)
ORDER BY t.requested_at DESC
LIMIT 20
