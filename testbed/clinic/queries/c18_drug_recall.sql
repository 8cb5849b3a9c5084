-- Recall: living patients who may still hold a recalled drug, with their last creatinine.
SELECT p.mrn, p.last_name, p.email, s.name AS site, max(rx.written_on) AS last_prescribed,
    (SELECT r.result FROM lab_results r
        WHERE r.patient_id = p.id AND r.test_code = 'CREA' AND r.result IS NOT NULL
        ORDER BY r.collected_at DESC, r.id DESC LIMIT 1) AS creatinine
FROM drugs d
JOIN prescriptions rx ON rx.drug_id = d.id
JOIN patients p ON p.id = rx.patient_id
JOIN sites s ON s.id = p.site_id
WHERE d.name IN ('drug-37', 'drug-121') AND p.died_on IS NULL
    AND rx.written_on + rx.days_supply >= DATE '2025-12-01'
GROUP BY p.id, p.mrn, p.last_name, p.email, s.name
ORDER BY p.mrn;
