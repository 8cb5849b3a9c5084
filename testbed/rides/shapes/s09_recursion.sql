-- How many riders one rider brought in, directly and through those they referred.
WITH RECURSIVE referrals(rider_id, generation) AS (
    SELECT rider_id, 0 FROM riders WHERE email = 'rider26@example.com'
    UNION ALL
    SELECT r.rider_id, f.generation + 1 FROM referrals f JOIN riders r ON r.referred_by = f.rider_id
)
SELECT generation, count(*) AS riders
FROM referrals
GROUP BY generation
ORDER BY generation
