-- The ten users whose comments most often follow someone else's on a post.
SELECT u.name, count(*) AS pairs
FROM comments earlier
JOIN comments later ON later.post_id = earlier.post_id AND later.created_at > earlier.created_at
JOIN users u ON u.id = later.user_id
WHERE later.user_id <> earlier.user_id AND u.reputation >= 100
GROUP BY u.name
ORDER BY pairs DESC, u.name
LIMIT 10
