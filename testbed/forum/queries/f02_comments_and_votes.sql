-- Pairs of a comment and an up vote on the same post.
SELECT count(*) AS pairs
FROM comments c JOIN votes v ON v.post_id = c.post_id
WHERE v.kind = 'up' AND c.created_at BETWEEN TIMESTAMP '2020-06-01' AND TIMESTAMP '2024-06-01'
