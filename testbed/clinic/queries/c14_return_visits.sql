-- Quality measure: visits that an urgent one followed within a week, by specialty and kind.
WITH visits AS (
    SELECT staff_id, kind, started_at, lead(started_at) OVER history AS next_at,
        lead(kind) OVER history AS next_kind
    FROM encounters
    WHERE started_at >= '2025-01-01'
    WINDOW history AS (PARTITION BY patient_id ORDER BY started_at, id)
)
SELECT s.specialty, v.kind, count(*) AS visits,
    count(*) FILTER (next_kind = 'urgent' AND next_at <= started_at + INTERVAL 7 DAY) AS returned
FROM visits v JOIN staff s ON s.id = v.staff_id
GROUP BY ALL
ORDER BY ALL;
