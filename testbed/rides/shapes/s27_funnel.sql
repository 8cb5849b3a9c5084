-- Of a quarter's new riders, how many asked for a trip in 90 days, took one, paid and rated it.
SELECT coalesce(r.channel, 'unknown') AS channel, count(DISTINCT r.rider_id) AS signed_up,
    count(DISTINCT t.rider_id) AS requested,
    count(DISTINCT CASE WHEN t.status = 'completed' THEN r.rider_id END) AS rode,
    count(DISTINCT CASE WHEN p.state = 'settled' THEN r.rider_id END) AS paid,
    count(DISTINCT CASE WHEN p.state = 'settled' AND g.stars IS NOT NULL THEN r.rider_id END) AS rated
FROM riders r
LEFT JOIN trips t ON t.rider_id = r.rider_id AND t.requested_at < r.signed_up_at + INTERVAL 90 DAY
LEFT JOIN payments p ON p.trip_id = t.trip_id
LEFT JOIN ratings g ON g.trip_id = t.trip_id
WHERE r.signed_up_at >= '2025-01-01' AND r.signed_up_at < '2025-04-01'
GROUP BY 1
ORDER BY 1
