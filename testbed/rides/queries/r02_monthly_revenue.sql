-- Finance: settled revenue in dollars, at each day's rate.
SELECT date_trunc('month', p.paid_at) AS month, p.currency, count(*) AS payments,
    round(sum((p.amount + coalesce(p.tip, 0)) * x.usd_rate), 2) AS usd
FROM payments p
JOIN exchange_rates x ON x.currency = p.currency AND x.day = p.paid_at::DATE
WHERE p.state = 'settled' AND year(p.paid_at) = 2025
GROUP BY ALL
ORDER BY month, p.currency
