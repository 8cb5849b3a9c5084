-- Trips and fares in each month, as the analyst's own clock has it.
SELECT date_trunc('month', requested_at) AS month, count(*) AS trips, sum(fare) AS fares
FROM trips
WHERE status = 'completed'
GROUP BY month
ORDER BY month
