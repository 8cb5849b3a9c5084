-- A service looks up a batch of trips, whose ids it passes as a list.
SELECT t.trip_id, t.status, t.fare, p.state, z.name AS pickup
FROM trips t
LEFT JOIN payments p USING (trip_id)
JOIN zones z ON z.zone_id = t.pickup_zone_id
WHERE list_contains([1207, 8841, 15002, 29377, 410266, 977310, 1502118, 2264905, 2998001], t.trip_id)
ORDER BY t.trip_id
