-- Pairs of an answer and a favourite of its question, in each area.
SELECT t.area, count(*) AS pairs, sum(a.score) AS answer_score
FROM tags t
JOIN posts q ON q.tag_id = t.id
JOIN posts a ON a.parent_id = q.id
JOIN votes v ON v.post_id = q.id
WHERE v.kind = 'favorite' AND t.post_count >= 20
GROUP BY t.area
ORDER BY t.area
