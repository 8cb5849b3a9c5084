-- The trips of accounts whose address is nearly the one that a caller spelled out.
SELECT r.email, count(*) AS trips, max(t.requested_at) AS latest
FROM riders r JOIN trips t USING (rider_id)
WHERE damerau_levenshtein(r.email, 'ridre2741@example.com') <= 2
GROUP BY r.email
ORDER BY r.email
