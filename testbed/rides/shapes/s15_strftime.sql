-- Money taken by each method, under each month's label.
SELECT strftime(paid_at, '%Y-%m') AS month, method, count(*) AS payments, sum(amount) AS amount
FROM payments
WHERE currency = 'USD'
GROUP BY ALL
ORDER BY ALL
