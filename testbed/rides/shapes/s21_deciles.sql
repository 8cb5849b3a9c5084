-- The share of this year's fares that each tenth of the riders paid, and its running total.
WITH spending AS (
    SELECT rider_id, sum(fare) AS spent, ntile(10) OVER (ORDER BY sum(fare) DESC) AS decile
    FROM trips
    WHERE status = 'completed' AND requested_at >= '2025-01-01'
    GROUP BY rider_id
)
SELECT decile, count(*) AS riders, sum(spent) / sum(sum(spent)) OVER () AS share,
    sum(sum(spent)) OVER (ORDER BY decile) AS running_total
FROM spending
GROUP BY decile
ORDER BY decile
