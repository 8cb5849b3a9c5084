-- Compliance audit: visits held and billed after the clinician's licence had expired.
SELECT s.name, s.licence_expires, count(*) AS visits, min(e.started_at) AS first_visit,
    sum(c.billed) AS billed
FROM staff s
JOIN encounters e ON e.staff_id = s.id AND e.started_at::DATE > s.licence_expires
LEFT JOIN claims c ON c.encounter_id = e.id
GROUP BY ALL
ORDER BY visits DESC, s.name;
