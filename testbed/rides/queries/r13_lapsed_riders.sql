-- A mailing list: Swiss and German riders who rode in spring, not since, and never complained.
SELECT lower(r.email) AS email, c.name AS city
FROM riders r JOIN cities c USING (city_id)
WHERE c.country IN ('CH', 'DE')
    AND EXISTS (
        FROM trips t WHERE t.rider_id = r.rider_id
            AND t.requested_at >= '2025-03-01' AND t.requested_at < '2025-06-01')
    AND NOT EXISTS (FROM trips t WHERE t.rider_id = r.rider_id AND t.requested_at >= '2025-06-01')
    AND r.rider_id NOT IN (SELECT rider_id FROM tickets)
ORDER BY email
