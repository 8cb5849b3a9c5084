-- Month-end close: paid claims against the bank's extract, in both directions.
WITH ledger AS (
    SELECT claim_number, paid FROM claims WHERE status = 'paid' AND submitted_on >= '2025-07-01'
), bank AS (
    SELECT claim_number, sum(amount) AS received FROM remittances GROUP BY claim_number
)
SELECT CASE WHEN b.claim_number IS NULL THEN 'not received'
        WHEN l.claim_number IS NULL THEN 'unknown claim'
        WHEN l.paid <> b.received THEN 'amount differs' ELSE 'matched' END AS outcome,
    count(*) AS claims, sum(coalesce(b.received, 0) - coalesce(l.paid, 0)) AS difference
FROM ledger l FULL JOIN bank b ON b.claim_number = l.claim_number
GROUP BY outcome
ORDER BY outcome;
