-- Comments, votes and changes of much-viewed questions.
SELECT count(*) AS combinations
FROM posts p, comments c, votes v, post_history h
WHERE c.post_id = p.id AND v.post_id = p.id AND h.post_id = p.id
    AND p.view_count >= 3000 AND p.answer_count >= 2 AND h.kind <> 'created'
