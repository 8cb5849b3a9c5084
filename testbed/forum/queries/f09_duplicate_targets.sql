-- Votes and comments on the questions that duplicates point to.
SELECT count(*) AS combinations
FROM post_links l
JOIN votes v ON v.post_id = l.related_post_id
JOIN comments c ON c.post_id = l.related_post_id
WHERE l.kind = 'duplicate' AND c.score >= 1 AND v.created_at <= TIMESTAMP '2024-01-01'
