-- Growth: the riders whose referrals have spent most.
SELECT sponsor.email, c.name AS city, count(DISTINCT friend.rider_id) AS friends,
    sum(t.fare) AS friends_spent
FROM riders sponsor
JOIN riders friend ON friend.referred_by = sponsor.rider_id
JOIN trips t ON t.rider_id = friend.rider_id
JOIN cities c ON c.city_id = sponsor.city_id
WHERE t.status = 'completed' AND friend.signed_up_at >= '2024-07-01'
GROUP BY sponsor.email, c.name
HAVING count(DISTINCT friend.rider_id) >= 2
ORDER BY friends_spent DESC, sponsor.email
LIMIT 20
