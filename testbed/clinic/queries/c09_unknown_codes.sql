-- Data quality: the commonest diagnosis codes that are not in the code list.
SELECT d.code, count(*) AS uses
FROM diagnoses d LEFT JOIN diagnosis_codes c ON c.code = d.code
WHERE c.code IS NULL
GROUP BY d.code
ORDER BY uses DESC, d.code
LIMIT 30;
