-- The three latest trips of each rider in a small trial.
SELECT a.rider_id, a.variant, latest.trip_id, latest.requested_at, latest.fare
FROM assignments a, LATERAL (
    SELECT t.trip_id, t.requested_at, t.fare
    FROM trips t
    WHERE t.rider_id = a.rider_id
    ORDER BY t.requested_at DESC, t.trip_id DESC
    LIMIT 3
) latest
WHERE a.experiment = 'pass_trial'
ORDER BY a.rider_id, latest.trip_id
