-- The longest runs of consecutive working days among Berlin's drivers.
WITH days AS (
    SELECT DISTINCT t.driver_id, t.requested_at::DATE AS day
    FROM trips t JOIN cities c USING (city_id)
    WHERE c.name = 'Berlin' AND t.status = 'completed'
), runs AS (
    SELECT *, day - (row_number() OVER (PARTITION BY driver_id ORDER BY day))::INTEGER AS run
    FROM days
)
SELECT d.driver_id, d.name, min(r.day) AS first_day, count(*) AS days
FROM runs r JOIN drivers d USING (driver_id)
GROUP BY d.driver_id, d.name, r.run
ORDER BY days DESC, d.driver_id, first_day
LIMIT 10
