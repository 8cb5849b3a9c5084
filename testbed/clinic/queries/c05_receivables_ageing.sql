-- Finance: open claims by payer and age at the year's end.
SELECT py.name AS payer,
    CASE WHEN DATE '2025-12-31' - c.submitted_on <= 30 THEN '0-30'
        WHEN DATE '2025-12-31' - c.submitted_on <= 90 THEN '31-90' ELSE 'over 90' END AS age,
    count(*) AS claims, sum(c.billed) AS outstanding
FROM claims c JOIN payers py ON py.id = c.payer_id
WHERE c.status = 'pending'
GROUP BY 1, 2
ORDER BY 1, 2;
