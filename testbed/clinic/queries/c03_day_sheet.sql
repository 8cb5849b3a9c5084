-- Front desk: one clinic's list for a day, with each patient's plan and earlier no-shows.
SELECT a.starts_at, st.name AS clinician, p.last_name || ', ' || p.first_name AS patient,
    coalesce(py.name, 'Self-pay') AS plan,
    (SELECT count(*) FROM appointments b
        WHERE b.patient_id = a.patient_id AND b.status = 'no_show') AS no_shows
FROM appointments a
JOIN sites s ON s.id = a.site_id
JOIN staff st ON st.id = a.staff_id
JOIN patients p ON p.id = a.patient_id
LEFT JOIN payers py ON py.id = p.payer_id
WHERE s.name = 'Clinic 3' AND a.starts_at::DATE = DATE '2026-01-05' AND a.status = 'booked'
ORDER BY a.starts_at, a.id;
