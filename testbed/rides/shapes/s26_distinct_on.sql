-- Where each of London's electric cars last dropped someone off.
SELECT DISTINCT ON (d.driver_id) d.driver_id, d.name, z.name AS zone, t.requested_at
FROM drivers d
JOIN cities c USING (city_id)
JOIN trips t USING (driver_id)
JOIN zones z ON z.zone_id = t.dropoff_zone_id
WHERE c.name = 'London' AND d.is_electric
ORDER BY d.driver_id, t.requested_at DESC, t.trip_id DESC
