-- Drug safety: who prescribed opioids to patients who were taking a benzodiazepine?
SELECT s.name, s.specialty, count(DISTINCT o.patient_id) AS patients
FROM prescriptions o
JOIN drugs od ON od.id = o.drug_id AND od.class = 'opioid'
JOIN prescriptions b ON b.patient_id = o.patient_id
    AND o.written_on BETWEEN b.written_on AND b.written_on + b.days_supply
JOIN drugs bd ON bd.id = b.drug_id AND bd.class = 'benzodiazepine'
JOIN staff s ON s.id = o.prescriber_id
WHERE o.written_on >= DATE '2025-01-01'
GROUP BY s.name, s.specialty
ORDER BY patients DESC, s.name
LIMIT 25;
