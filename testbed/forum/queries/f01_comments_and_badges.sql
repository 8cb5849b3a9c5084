-- Pairs of an unrated comment and a recent badge of its author.
SELECT count(*) AS pairs
FROM comments c JOIN badges b ON b.user_id = c.user_id
WHERE c.score = 0 AND b.awarded_at >= TIMESTAMP '2021-03-01'
