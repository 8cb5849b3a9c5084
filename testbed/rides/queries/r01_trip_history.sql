-- An app's screen: one rider's latest trips.
SELECT t.trip_id, t.requested_at, t.status, t.fare, z.name AS pickup, d.name AS driver, g.stars
FROM riders r
JOIN trips t USING (rider_id)
JOIN zones z ON z.zone_id = t.pickup_zone_id
LEFT JOIN drivers d ON d.driver_id = t.driver_id
LEFT JOIN ratings g ON g.trip_id = t.trip_id
WHERE r.rider_id = md5('rider42')::UUID
ORDER BY t.requested_at DESC, t.trip_id DESC
LIMIT 20
