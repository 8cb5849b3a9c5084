-- Answers and badges of the few users who are heavy hitters, found by three correlated filters.
SELECT count(*) AS pairs
FROM users u, posts p, badges b
WHERE p.owner_id = u.id AND b.user_id = u.id AND p.kind = 'answer'
    AND u.reputation >= 5000 AND u.views >= 500 AND u.up_votes >= 300
