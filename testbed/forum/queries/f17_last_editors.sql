-- Comments on posts, paired with the badges of the post's last editor, who is often NULL.
SELECT p.kind, count(*) AS pairs, sum(c.score) AS comment_score
FROM posts p
JOIN comments c ON c.post_id = p.id
JOIN badges b ON b.user_id = p.editor_id
JOIN users u ON u.id = p.owner_id
WHERE p.score >= 2 AND u.up_votes <= 200
    AND b.awarded_at BETWEEN TIMESTAMP '2021-01-01' AND TIMESTAMP '2023-12-31'
GROUP BY p.kind
ORDER BY p.kind
