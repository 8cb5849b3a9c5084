-- One fleet's statement, by vehicle and with a total.
SELECT d.vehicle, d.is_electric, count(*) AS trips, sum(e.fare) AS fares, sum(e.tip) AS tips
FROM drivers d JOIN driver_earnings e USING (driver_id)
WHERE d.fleet = 'Fleet 7' AND date_trunc('quarter', e.requested_at) = '2025-10-01'
GROUP BY ROLLUP ((d.vehicle, d.is_electric))
ORDER BY d.vehicle NULLS LAST
