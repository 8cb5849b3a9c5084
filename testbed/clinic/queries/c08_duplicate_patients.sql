-- Data quality: records that seem to be the same person, by region.
WITH duplicates AS (
    SELECT min(site_id) AS site_id, count(*) AS records
    FROM patients
    GROUP BY lower(trim(last_name)), lower(first_name), birth_date, postcode
    HAVING count(*) > 1
)
SELECT s.region, count(*) AS people, sum(records - 1) AS records_to_merge
FROM duplicates d JOIN sites s ON s.id = d.site_id
GROUP BY s.region
ORDER BY s.region;
