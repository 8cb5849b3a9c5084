-- Marketing: what each campaign gave away, including those that nobody used.
SELECT p.campaign, count(DISTINCT p.code) AS codes, count(t.trip_id) AS redemptions,
    count(DISTINCT t.rider_id) AS riders, sum(t.fare * p.percent_off) AS cents_given
FROM promotions p
LEFT JOIN trips t ON t.promo_code = p.code AND t.status = 'completed'
GROUP BY p.campaign
ORDER BY redemptions DESC, p.campaign
