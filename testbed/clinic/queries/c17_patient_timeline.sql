-- Chart view: the latest fifty events in one patient's record.
WITH events AS (
    SELECT e.patient_id, e.started_at AS happened_at, 'visit' AS kind,
        concat_ws(': ', s.name, e.note) AS detail
    FROM encounters e JOIN staff s ON s.id = e.staff_id
    UNION ALL
    SELECT r.patient_id, r.reported_at, 'lab', t.name || ' ' || coalesce(r.result::VARCHAR, r.remark)
    FROM lab_results r JOIN lab_tests t ON t.code = r.test_code
    UNION ALL
    SELECT rx.patient_id, rx.written_on, 'prescription', d.name
    FROM prescriptions rx JOIN drugs d ON d.id = rx.drug_id
)
SELECT happened_at, kind, detail
FROM events
WHERE patient_id = (SELECT id FROM patients WHERE mrn = 'MRN0000648')
ORDER BY happened_at DESC, kind, detail
LIMIT 50;
