-- Patient portal: one patient's latest prescription of each drug.
SELECT d.name AS drug, d.class, rx.dose_mg, rx.written_on, s.name AS prescriber
FROM patients p
JOIN prescriptions rx ON rx.patient_id = p.id
JOIN drugs d ON d.id = rx.drug_id
LEFT JOIN staff s ON s.id = rx.prescriber_id
WHERE p.mrn = 'MRN0000013'
QUALIFY row_number() OVER (PARTITION BY d.id ORDER BY rx.written_on DESC, rx.id DESC) = 1
ORDER BY rx.written_on DESC, drug;
