-- An experiment's readout: the four weeks after assignment, counting riders who did not ride.
WITH per_rider AS (
    SELECT a.variant, a.rider_id, count(t.trip_id) AS trips, coalesce(sum(t.fare), 0) AS spent
    FROM assignments a
    LEFT JOIN trips t ON t.rider_id = a.rider_id AND t.status = 'completed'
        AND t.requested_at BETWEEN a.assigned_at AND a.assigned_at + INTERVAL 28 DAY
    WHERE a.experiment = 'upfront_tips'
    GROUP BY a.variant, a.rider_id
)
SELECT variant, count(*) AS riders, avg(trips) AS mean_trips, avg(spent) AS mean_spent,
    stddev(spent) AS deviation
FROM per_rider
GROUP BY variant
ORDER BY variant
