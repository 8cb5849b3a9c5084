-- Posts and comments of users with little reputation, who are none of the heavy hitters.
SELECT count(*) AS pairs
FROM users u, posts p, comments c
WHERE p.owner_id = u.id AND c.user_id = u.id
    AND u.reputation <= 50 AND u.down_votes = 0 AND p.score >= 0
