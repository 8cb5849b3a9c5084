-- How many pairs of a rider and a driver each country could match, by channel.
SELECT c.country, r.channel, count(*) AS pairs, count(*) FILTER (d.is_electric) AS electric_pairs
FROM riders r
JOIN drivers d USING (city_id)
JOIN cities c USING (city_id)
WHERE r.signed_up_at >= '2025-07-01' AND d.fleet IS NOT NULL
GROUP BY c.country, r.channel
ORDER BY c.country, r.channel
