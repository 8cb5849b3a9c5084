-- Six tables around a question: its links, favourites, comments, retitlings and owner.
SELECT count(*) AS combinations
FROM posts p, post_links l, votes v, comments c, post_history h, users u
WHERE l.post_id = p.id AND v.post_id = p.id AND c.post_id = p.id AND h.post_id = p.id
    AND u.id = p.owner_id AND v.kind = 'favorite' AND h.kind = 'retitled'
    AND p.view_count <= 40000 AND p.score >= 0 AND u.reputation >= 10
    AND c.created_at <= TIMESTAMP '2024-09-01'
