-- Quality: drivers who are rated well below their city's average.
WITH scores AS (
    SELECT d.driver_id, d.name, d.city_id, count(*) AS ratings, avg(g.stars) AS stars,
        count(*) FILTER (g.comment ILIKE '%unsafe%') AS safety_comments
    FROM ratings g JOIN drivers d USING (driver_id)
    GROUP BY ALL
)
SELECT driver_id, name, ratings, stars, safety_comments
FROM scores s
WHERE ratings >= 20 AND stars < (SELECT avg(stars) - 0.5 FROM scores WHERE city_id = s.city_id)
ORDER BY stars, driver_id
LIMIT 100
