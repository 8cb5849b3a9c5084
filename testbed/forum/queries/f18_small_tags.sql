-- A chain of five, from the less-used database tags to the badges of those who answer in them.
SELECT count(*) AS paths
FROM tags t, posts q, posts a, users u, badges b
WHERE q.tag_id = t.id AND a.parent_id = q.id AND u.id = a.owner_id AND b.user_id = u.id
    AND t.area = 'databases' AND t.post_count <= 30 AND a.score >= 1 AND u.country = 'US'
