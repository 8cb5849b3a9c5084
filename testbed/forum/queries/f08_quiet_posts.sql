-- The same star around posts that few people noticed.
SELECT count(*) AS combinations
FROM posts p, comments c, votes v, post_history h
WHERE c.post_id = p.id AND v.post_id = p.id AND h.post_id = p.id
    AND p.score BETWEEN -1 AND 3 AND p.comment_count <= 4
    AND p.created_at >= TIMESTAMP '2022-01-01'
