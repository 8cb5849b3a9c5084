-- Research cohort: older patients with a fall in their notes, by the drugs of the 90 days before.
WITH falls AS (
    SELECT e.patient_id, min(e.started_at)::DATE AS fell_on
    FROM encounters e JOIN patients p ON p.id = e.patient_id
    WHERE e.note ILIKE '%fall%' AND p.birth_date <= e.started_at - INTERVAL 75 YEAR
    GROUP BY e.patient_id
)
SELECT coalesce(d.class, 'none') AS drug_class, count(DISTINCT f.patient_id) AS patients,
    round(100.0 * count(DISTINCT f.patient_id) / (SELECT count(*) FROM falls), 1) AS percent
FROM falls f
LEFT JOIN prescriptions rx ON rx.patient_id = f.patient_id
    AND rx.written_on BETWEEN f.fell_on - 90 AND f.fell_on - 1
LEFT JOIN drugs d ON d.id = rx.drug_id
GROUP BY 1
ORDER BY patients DESC, drug_class;
