-- A freshness check: when was the newest trip requested?
SELECT max(requested_at) AS newest FROM trips
