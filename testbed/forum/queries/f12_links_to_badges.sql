-- A chain of many-to-many joins, from links through comments to the commenters' badges.
SELECT count(*) AS paths
FROM post_links l, comments c, badges b
WHERE c.post_id = l.related_post_id AND b.user_id = c.user_id
    AND l.created_at >= TIMESTAMP '2022-01-01' AND b.class <> 'bronze'
