-- Stewardship: the clinicians who most often gave an antibiotic for a cold.
WITH colds AS (
    SELECT e.staff_id, e.id IN (
        SELECT rx.encounter_id FROM prescriptions rx JOIN drugs g ON g.id = rx.drug_id
        WHERE g.class = 'antibiotic') AS treated
    FROM encounters e JOIN diagnoses d ON d.encounter_id = e.id AND d.seq = 1
    WHERE d.code LIKE 'J06%' AND e.started_at BETWEEN '2025-01-01' AND '2025-12-31 23:59:59'
)
SELECT s.name, count(*) AS visits, round(avg(treated::INTEGER), 3) AS rate
FROM colds c JOIN staff s ON s.id = c.staff_id
GROUP BY s.name
HAVING count(*) >= 10
ORDER BY rate DESC, s.name
LIMIT 20;
