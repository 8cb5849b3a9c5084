-- Bounties, gold badges and well-rated comments of the same user, by country.
SELECT u.country, count(*) AS combinations
FROM users u
JOIN votes v ON v.user_id = u.id
JOIN badges b ON b.user_id = u.id
JOIN comments c ON c.user_id = u.id
WHERE v.kind = 'bounty' AND b.class = 'gold' AND c.score >= 2 AND u.views >= 10
GROUP BY u.country
ORDER BY u.country
