-- Leadership: three signs of trouble with electric cars, by week and against the week before.
WITH trouble AS (
    SELECT trip_id, 'one star' AS sign FROM ratings WHERE stars = 1
    UNION ALL
    SELECT trip_id, 'ticket' FROM tickets WHERE trip_id IS NOT NULL
    UNION ALL
    SELECT trip_id, 'money back' FROM payments WHERE state IN ('refunded', 'disputed')
)
SELECT date_trunc('week', t.requested_at) AS week, sign, count(*) AS cases,
    count(*) - lag(count(*)) OVER (PARTITION BY sign ORDER BY week) AS change
FROM trouble JOIN trips t USING (trip_id)
WHERE t.driver_id IN (SELECT driver_id FROM drivers WHERE is_electric)
    AND t.requested_at >= '2025-09-01'
GROUP BY week, sign
ORDER BY week, sign
