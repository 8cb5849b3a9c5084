-- Growth: how many of each month's new riders ride in the months after.
SELECT strftime(r.signed_up_at, '%Y-%m') AS cohort,
    date_diff('month', r.signed_up_at::DATE, t.requested_at::DATE) AS months_later,
    count(DISTINCT r.rider_id) AS riders
FROM riders r
JOIN trips t USING (rider_id)
JOIN cities c ON c.city_id = r.city_id
WHERE c.country = 'US' AND r.signed_up_at >= '2025-01-01' AND t.status = 'completed'
GROUP BY ALL
ORDER BY ALL
