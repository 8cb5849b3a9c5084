-- Billing: last quarter's signed visits of insured patients with no claim, by filing deadline.
SELECT py.name AS payer, count(*) AS visits,
    count(*) FILTER (e.started_at::DATE + py.filing_days < DATE '2026-01-15') AS due_soon
FROM encounters e
JOIN patients p ON p.id = e.patient_id
JOIN payers py ON py.id = p.payer_id
WHERE e.started_at >= '2025-10-01' AND e.signed_at IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM claims c WHERE c.encounter_id = e.id)
GROUP BY py.name
ORDER BY visits DESC, payer;
