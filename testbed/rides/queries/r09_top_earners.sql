-- Each city's three best-paid drivers of the quarter, from the database's own view.
SELECT c.name AS city, d.driver_id, d.name AS driver, sum(e.fare + coalesce(e.tip, 0)) AS earned
FROM driver_earnings e
JOIN drivers d USING (driver_id)
JOIN cities c ON c.city_id = d.city_id
WHERE e.requested_at >= '2025-07-01' AND e.requested_at < '2025-10-01'
GROUP BY c.name, d.driver_id, d.name
QUALIFY row_number() OVER (PARTITION BY c.name ORDER BY earned DESC, d.driver_id) <= 3
ORDER BY city, earned DESC, d.driver_id
