-- This year's fares in each country, with a column for each product.
PIVOT (
    SELECT c.country, t.product, t.fare
    FROM trips t JOIN cities c USING (city_id)
    WHERE t.requested_at >= '2025-01-01'
)
ON product USING sum(fare)
GROUP BY country
ORDER BY country
