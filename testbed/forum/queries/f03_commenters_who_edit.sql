-- Pairs of a comment and a change of any post by the same user.
SELECT count(*) AS pairs
FROM comments c JOIN post_history h ON h.user_id = c.user_id
WHERE h.kind <> 'created' AND c.score <= 3 AND h.created_at >= TIMESTAMP '2020-09-01'
