-- Board pack: revenue for two years by region and kind of payer, with subtotals.
SELECT s.region, py.kind AS payer_kind,
    sum(CASE WHEN year(e.started_at) = 2024 THEN c.paid END) AS paid_2024,
    sum(CASE WHEN year(e.started_at) = 2025 THEN c.paid END) AS paid_2025,
    round(100.0 * count(c.denial_reason) / count(*), 2) AS denied_percent
FROM claims c
JOIN encounters e ON e.id = c.encounter_id
JOIN sites s ON s.id = e.site_id
JOIN payers py ON py.id = c.payer_id
WHERE e.started_at >= '2024-01-01'
GROUP BY ROLLUP (s.region, py.kind)
ORDER BY s.region NULLS LAST, py.kind NULLS LAST;
