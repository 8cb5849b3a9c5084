-- Six tables: the links and bounties of a post, and the edits and badges of its owner.
SELECT l.kind, count(*) AS combinations, sum(v.bounty) AS offered
FROM post_links l
JOIN posts p ON p.id = l.related_post_id
JOIN votes v ON v.post_id = p.id
JOIN users u ON u.id = p.owner_id
JOIN post_history h ON h.user_id = u.id
JOIN badges b ON b.user_id = u.id
WHERE v.bounty BETWEEN 50 AND 300 AND p.answer_count >= 1 AND u.down_votes <= 50
    AND h.kind = 'edited' AND h.created_at >= TIMESTAMP '2022-01-01'
    AND b.class <> 'bronze' AND b.awarded_at <= TIMESTAMP '2024-06-01'
GROUP BY l.kind
ORDER BY l.kind
