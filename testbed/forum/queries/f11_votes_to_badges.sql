-- A chain from down votes, through the post and its owner, to the owner's badges.
SELECT count(*) AS paths
FROM votes v, posts p, users u, badges b
WHERE v.post_id = p.id AND p.owner_id = u.id AND b.user_id = u.id
    AND v.kind = 'down' AND u.created_at <= TIMESTAMP '2022-06-01' AND p.comment_count <= 20
