-- An export for the largest business customer: every trip of the year, in dollars.
SELECT r.email, t.trip_id, t.requested_at, c.name AS city, upper(t.product) AS product,
    p.amount, p.currency, round(p.amount * x.usd_rate, 2) AS usd
FROM riders r
JOIN trips t USING (rider_id)
JOIN payments p USING (trip_id)
JOIN cities c ON c.city_id = t.city_id
JOIN exchange_rates x ON x.currency = p.currency AND x.day = CAST(p.paid_at AS DATE)
WHERE r.company = 'Company 1' AND extract(year FROM t.requested_at) = 2025
ORDER BY t.trip_id
