-- A cycle: users who changed a linked post and commented on that same post.
SELECT count(*) AS combinations
FROM post_history h, comments c, post_links l
WHERE c.post_id = h.post_id AND c.user_id = h.user_id AND l.post_id = h.post_id
    AND h.kind <> 'created' AND l.kind = 'related'
