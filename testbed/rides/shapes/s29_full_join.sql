-- The promotion codes whose use changed most from October to November, even from or to nothing.
WITH october AS (
    SELECT promo_code, count(*) AS uses FROM trips
    WHERE requested_at >= '2025-10-01' AND requested_at < '2025-11-01' AND promo_code IS NOT NULL
    GROUP BY promo_code
), november AS (
    SELECT promo_code, count(*) AS uses FROM trips
    WHERE requested_at >= '2025-11-01' AND requested_at < '2025-12-01' AND promo_code IS NOT NULL
    GROUP BY promo_code
)
SELECT promo_code, p.campaign, coalesce(n.uses, 0) - coalesce(o.uses, 0) AS change
FROM october o
FULL JOIN november n USING (promo_code)
JOIN promotions p ON p.code = promo_code
ORDER BY abs(change) DESC, promo_code
LIMIT 25
