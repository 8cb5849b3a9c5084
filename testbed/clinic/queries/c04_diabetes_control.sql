-- Quality measure: adults with diabetes whose last A1c of the year was high or never taken.
WITH diabetics AS (
    SELECT DISTINCT e.patient_id
    FROM encounters e
    JOIN diagnoses d ON d.encounter_id = e.id
    JOIN diagnosis_codes c ON c.code = d.code
    WHERE c.condition = 'diabetes' AND e.started_at >= '2024-01-01'
), latest AS (
    SELECT patient_id, result,
        row_number() OVER (PARTITION BY patient_id ORDER BY collected_at DESC, id DESC) AS recency
    FROM lab_results
    WHERE test_code = 'A1C' AND collected_at >= '2025-01-01' AND result IS NOT NULL
)
SELECT s.name AS site, count(*) AS patients,
    sum(CASE WHEN l.result > 7.5 THEN 1 ELSE 0 END) AS poorly_controlled,
    count(*) - count(l.result) AS untested
FROM diabetics d
JOIN patients p ON p.id = d.patient_id
JOIN sites s ON s.id = p.site_id
LEFT JOIN latest l ON l.patient_id = p.id AND l.recency = 1
WHERE p.died_on IS NULL AND date_diff('year', p.birth_date, DATE '2025-12-31') BETWEEN 18 AND 75
GROUP BY s.name
ORDER BY s.name;
