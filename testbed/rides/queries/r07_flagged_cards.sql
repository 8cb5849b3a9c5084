-- Risk: accounts that paid with a card after it was flagged.
SELECT r.email, f.reason, count(*) AS payments, sum(p.amount) AS exposure, max(p.paid_at) AS latest
FROM flagged_cards f
JOIN payments p USING (card_fingerprint)
JOIN trips t USING (trip_id)
JOIN riders r USING (rider_id)
WHERE p.paid_at >= f.flagged_on
GROUP BY r.email, f.reason
ORDER BY exposure DESC, r.email
LIMIT 50
