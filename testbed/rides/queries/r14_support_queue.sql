-- Support: the oldest open tickets that are urgent, with whatever is known of the trip.
SELECT k.ticket_id, k.opened_at, k.topic, left(k.body, 40) AS excerpt, r.email,
    c.name AS city, d.name AS driver, t.fare
FROM tickets k
JOIN riders r USING (rider_id)
LEFT JOIN trips t ON t.trip_id = k.trip_id
LEFT JOIN cities c ON c.city_id = t.city_id
LEFT JOIN drivers d ON d.driver_id = t.driver_id
WHERE k.closed_at IS NULL
    AND (k.topic = 'safety' OR regexp_matches(k.body, 'refund|chargeback', 'i'))
ORDER BY k.opened_at, k.ticket_id
LIMIT 25
