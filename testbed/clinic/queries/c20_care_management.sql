-- Care management: this year's costliest patients with three or more chronic conditions.
WITH conditions AS (
    SELECT e.patient_id, string_agg(DISTINCT c.condition, ', ' ORDER BY c.condition) AS conditions
    FROM encounters e
    JOIN diagnoses d ON d.encounter_id = e.id
    JOIN diagnosis_codes c USING (code)
    WHERE c.chronic AND e.started_at >= '2025-01-01'
    GROUP BY e.patient_id
    HAVING count(DISTINCT c.condition) >= 3
), care AS (
    SELECT e.patient_id, sum(c.paid) AS cost
    FROM claims c JOIN encounters e ON e.id = c.encounter_id
    WHERE c.status = 'paid' AND e.started_at >= '2025-01-01'
    GROUP BY e.patient_id
), pharmacy AS (
    SELECT rx.patient_id, sum(rx.days_supply * d.unit_cost) AS cost
    FROM prescriptions rx JOIN drugs d ON d.id = rx.drug_id
    WHERE rx.written_on >= '2025-01-01'
    GROUP BY rx.patient_id
)
SELECT p.mrn, k.conditions, coalesce(care.cost, 0) + coalesce(pharmacy.cost, 0) AS total_cost
FROM patients p
JOIN conditions k ON k.patient_id = p.id
LEFT JOIN care ON care.patient_id = p.id
LEFT JOIN pharmacy ON pharmacy.patient_id = p.id
WHERE p.died_on IS NULL
ORDER BY total_cost DESC, p.mrn
LIMIT 100;
