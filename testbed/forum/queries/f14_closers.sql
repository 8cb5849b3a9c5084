-- A chain from votes on closed questions to the recent answers of those who closed them.
SELECT count(*) AS paths
FROM votes v, post_history h, posts a
WHERE h.post_id = v.post_id AND a.owner_id = h.user_id
    AND h.kind = 'closed' AND a.kind = 'answer' AND a.created_at >= TIMESTAMP '2023-01-01'
    AND v.created_at >= TIMESTAMP '2021-01-01'
