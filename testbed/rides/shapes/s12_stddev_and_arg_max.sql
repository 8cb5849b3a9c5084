-- How much fares vary in each city, and which trip was its latest.
SELECT c.name, avg(t.fare) AS mean_fare, stddev(t.fare) AS deviation,
    arg_max(t.trip_id, t.requested_at) AS latest_trip
FROM trips t JOIN cities c USING (city_id)
WHERE t.status = 'completed'
GROUP BY c.name
ORDER BY c.name
