-- An audit of trips that either were driven by one fleet or cost a great deal.
SELECT d.vehicle, count(*) AS trips, sum(t.fare) AS fares
FROM trips t JOIN drivers d USING (driver_id)
WHERE d.fleet = 'Fleet 17' OR t.fare > 250
GROUP BY d.vehicle
ORDER BY d.vehicle
