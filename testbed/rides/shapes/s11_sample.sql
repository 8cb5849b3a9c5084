-- A spot check that each of a thousand random payments has a known currency and a positive amount.
SELECT count(*) AS checked,
    count(*) FILTER (amount > 0 AND currency IN (SELECT currency FROM cities)) AS valid
FROM (SELECT * FROM payments USING SAMPLE 1000 ROWS)
