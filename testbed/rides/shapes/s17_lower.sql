-- Support finds an account by its address, however that was capitalized.
SELECT r.rider_id, r.email, c.name AS city, r.signed_up_at,
    (SELECT count(*) FROM trips t WHERE t.rider_id = r.rider_id) AS trips
FROM riders r JOIN cities c USING (city_id)
WHERE lower(r.email) = 'rider1827@example.com'
