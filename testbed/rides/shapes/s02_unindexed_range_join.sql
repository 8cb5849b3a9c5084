-- Payments made during each outage of the card processor, by a time that has no index.
WITH outages(incident, began, ended) AS (VALUES
    ('INC-212', TIMESTAMPTZ '2024-11-29 14:05:00+00', TIMESTAMPTZ '2024-11-29 19:40:00+00'),
    ('INC-340', TIMESTAMPTZ '2025-03-08 22:10:00+00', TIMESTAMPTZ '2025-03-09 03:00:00+00'),
    ('INC-398', TIMESTAMPTZ '2025-07-19 06:30:00+00', TIMESTAMPTZ '2025-07-19 15:15:00+00'),
    ('INC-451', TIMESTAMPTZ '2025-10-20 07:00:00+00', TIMESTAMPTZ '2025-10-20 21:45:00+00'))
SELECT o.incident, p.currency, count(*) AS payments, count(*) FILTER (p.state = 'failed') AS failed,
    sum(p.amount) AS amount
FROM outages o JOIN payments p ON p.paid_at >= o.began AND p.paid_at < o.ended
GROUP BY o.incident, p.currency
ORDER BY o.incident, p.currency
