-- Bounties, weighted by the badges of those who offered them.
SELECT b.class, count(*) AS pairs, sum(v.bounty) AS offered
FROM votes v JOIN badges b ON b.user_id = v.user_id
WHERE v.bounty >= 100
GROUP BY b.class
ORDER BY b.class
