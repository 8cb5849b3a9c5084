-- The words that riders use most in poor ratings of each vehicle.
WITH words AS (
    SELECT d.vehicle, unnest(string_split(lower(g.comment), ' ')) AS word
    FROM ratings g JOIN drivers d USING (driver_id)
    WHERE g.stars <= 2
)
SELECT vehicle, word, count(*) AS mentions
FROM words
GROUP BY vehicle, word
QUALIFY row_number() OVER (PARTITION BY vehicle ORDER BY count(*) DESC, word) <= 3
ORDER BY vehicle, mentions DESC, word
