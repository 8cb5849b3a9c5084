-- A ride-hailing company's skewed data. The random numbers come from ../distributions.sql.
CREATE MACRO rider_key(n) AS md5('rider' || n)::UUID;
CREATE MACRO home_city(n) AS zipf(chance(n, 'home'), 40, 1);
CREATE MACRO card(n) AS 'fp_' || left(md5('card' || n), 16);
CREATE MACRO moment(days) AS
    to_timestamp(epoch(TIMESTAMP '2024-01-01')::BIGINT + (days * 86400)::BIGINT);

CREATE TABLE cities AS
SELECT n AS city_id,
    coalesce(['New York', 'São Paulo', 'London', 'Berlin', 'Chicago', 'Zürich', 'Austin', 'Recife',
        'Leeds', 'München'][n], 'City ' || n) AS name,
    ['US', 'BR', 'GB', 'DE', 'US', 'CH'][(n - 1) % 6 + 1] AS country,
    ['USD', 'BRL', 'GBP', 'EUR', 'USD', 'CHF'][(n - 1) % 6 + 1] AS currency,
    DATE '2018-01-01' + (n * 50)::INTEGER AS launched_on,
    scaled(9000 / n) + 2 AS driver_count
FROM generate_series(1, 40) AS t(n);

CREATE TABLE zones AS
SELECT (city_id - 1) * 25 + n AS zone_id, city_id, name || ' ' || n AS name,
    CASE WHEN n <= 3 THEN 'downtown' WHEN n = 4 THEN 'airport' WHEN n = 20 THEN 'stadium'
        ELSE 'residential' END AS kind
FROM cities, generate_series(1, 25) AS t(n) ORDER BY 1;

CREATE TABLE exchange_rates AS
SELECT currency, DATE '2024-01-01' + n::INTEGER AS day,
    CASE currency WHEN 'USD' THEN 1 ELSE base * (1 + sin(n / 40) / 20) END AS usd_rate
FROM (VALUES ('USD', 1), ('BRL', 0.19), ('GBP', 1.27), ('EUR', 1.08), ('CHF', 1.13))
    AS c(currency, base), range(740) AS t(n) ORDER BY 2, 1;

CREATE TABLE weather AS
SELECT city_id, moment(n / 24) AS hour,
    round(12 - 12 * cos(n / 1394) + 8 * chance(n * 40 + city_id, 'heat'), 1) AS temperature,
    CASE WHEN chance(n, 'gauge') < 0.01 THEN NULL
        WHEN chance(n // 6 * 40 + city_id, 'front') < 0.12
        THEN round(20 * chance(n * 40 + city_id, 'rain') ** 4, 1) ELSE 0 END AS rain_mm
FROM cities, range(731 * 24) AS t(n) ORDER BY 2, 1;

CREATE TABLE drivers AS
SELECT city_id * 10000 + n AS driver_id, city_id,
    pick(chance(driver_id, 'first'), ['Maria', 'José', 'Wei', 'Amir', 'Olga', 'Sam', 'Zoë']) || ' '
        || pick(chance(driver_id, 'last'), ['Silva', 'Smith', 'Khan', 'Müller', 'O''Neil']) AS name,
    CASE WHEN chance(driver_id, 'fleet') < 0.3
        THEN 'Fleet ' || zipf(chance(driver_id, 'which'), 60, 1) END AS fleet,
    pick(chance(driver_id, 'car'), ['Prius', 'Corolla', 'Model 3', 'Sienna', 'Leaf', 'E-Class'])
        AS vehicle,
    vehicle IN ('Model 3', 'Leaf') AS is_electric,
    DATE '2020-01-01' + (1400 * n / driver_count)::INTEGER AS joined_on
FROM (SELECT *, unnest(generate_series(1, driver_count)) AS n FROM cities) ORDER BY 1;

CREATE TABLE promotions AS
SELECT 'SAVE' || n AS code,
    CASE WHEN n <= 2 THEN 'welcome' ELSE ['winback', 'commuter', 'holiday', 'partner', 'student',
        'airport', 'weekend'][n % 7 + 1] END AS campaign,
    5 * (1 + n % 8) AS percent_off
FROM generate_series(1, 500) AS t(n);

CREATE TABLE riders AS
SELECT rider_key(n) AS rider_id,
    CASE WHEN n % 9 = 0 THEN 'Rider' ELSE 'rider' END || n || '@'
        || pick(chance(n, 'mail'), ['example.com', 'example.org', 'example.net']) AS email,
    home_city(n) AS city_id,
    pick(chance(n, 'channel'), ['organic', 'referral', 'search', 'social', 'partner', NULL])
        AS channel,
    CASE WHEN chance(n, 'work') < CASE channel WHEN 'partner' THEN 0.8 ELSE 0.03 END
        THEN 'Company ' || zipf(chance(n, 'company'), 800, 1) END AS company,
    CASE channel WHEN 'referral' THEN rider_key(zipf(chance(n, 'friend'), n, 5)) END AS referred_by,
    moment(-365 + 1095 * n / scaled(400000)) AS signed_up_at
FROM generate_series(1, scaled(400000)) AS t(n);

-- Business grows, early riders ride most, and a trip's driver and zones belong to its city.
CREATE TABLE trips AS
WITH requests AS (
    SELECT n AS trip_id, 730 * (n / scaled(3000000)) ** 0.7 AS day,
        zipf(chance(n, 'rider'), floor(scaled(400000) * (day + 365) / 1095)::BIGINT, scaled(400))
            AS rider,
        CASE WHEN chance(n, 'away') < 0.07 THEN home_city(-n) ELSE home_city(rider) END AS city_id,
        zipf(chance(n, 'from'), 25, 1) AS origin, zipf(chance(n, 'to'), 25, 2) AS destination,
        CASE WHEN chance(n, 'busy') < CASE origin WHEN 20 THEN 0.7 ELSE 0.15 END
            THEN round(1.1 + 2.4 * chance(n, 'surge') ** 3, 1) ELSE 1 END AS surge,
        CASE WHEN chance(n, 'status') < 0.005 * surge ** 2 THEN 'no_driver'
            WHEN chance(n, 'status') < 0.07 * surge THEN 'cancelled' ELSE 'completed' END AS status
    FROM generate_series(1, scaled(3000000)) AS t(n)
)
SELECT trip_id, rider, rider_key(rider) AS rider_id,
    CASE WHEN status <> 'no_driver'
        THEN city_id * 10000 + zipf(chance(trip_id, 'driver'), driver_count, driver_count / 50)
        END AS driver_id,
    city_id, currency, (city_id - 1) * 25 + origin AS pickup_zone_id,
    CASE status WHEN 'completed' THEN (city_id - 1) * 25 + destination END AS dropoff_zone_id,
    pick(chance(trip_id, 'product') ** CASE origin WHEN 4 THEN 0.5 ELSE 2 END,
        ['standard', 'shared', 'xl', 'premium', 'accessible']) AS product,
    status, day, moment(day) AS requested_at,
    CASE status WHEN 'completed' THEN moment(day + (1 + 9 * surge * chance(trip_id, 'wait') ** 2)
        / 1440) END AS picked_up_at,
    CASE status WHEN 'completed' THEN round(CASE WHEN 4 IN (origin, destination) THEN 15 ELSE 1 END
        - 4 * ln(1 - chance(trip_id, 'far')), 2) END AS distance_km,
    surge,
    round((3 + distance_km * CASE product WHEN 'premium' THEN 3 ELSE 1.4 END) * surge, 2) AS fare,
    CASE WHEN chance(trip_id, 'promo') < 0.08
        THEN 'SAVE' || zipf(chance(trip_id, 'code'), 500, 0.5) END AS promo_code
FROM requests JOIN cities USING (city_id) ORDER BY trip_id;

CREATE TABLE payments AS
SELECT trip_id,
    CASE WHEN currency = 'BRL' AND chance(rider, 'cash') < 0.4 THEN 'cash'
        ELSE pick(chance(rider, 'method'), ['card', 'wallet', 'invoice']) END AS method,
    CASE method WHEN 'card' THEN card(rider) END AS card_fingerprint, currency, fare AS amount,
    CASE WHEN chance(trip_id, 'tips') < CASE currency WHEN 'USD' THEN 0.5 ELSE 0.1 END
        THEN round(fare * 0.3 * chance(trip_id, 'tip'), 2) END AS tip,
    CASE WHEN chance(trip_id, 'state') < 0.002 THEN 'disputed'
        WHEN chance(trip_id, 'state') < 0.012 THEN 'refunded'
        WHEN chance(trip_id, 'state') < 0.03 AND method = 'card' THEN 'failed'
        ELSE 'settled' END AS state,
    moment(day + 0.03) AS paid_at
FROM trips WHERE status = 'completed' AND chance(trip_id, 'lost') > 0.001;

CREATE TABLE ratings AS
SELECT trip_id, driver_id,
    6 - zipf(chance(trip_id, 'stars') ** (0.5 + 4 * chance(driver_id, 'manners')), 5, 0.5) AS stars,
    CASE WHEN chance(trip_id, 'writes') > 0.7 / stars THEN NULL
        WHEN stars > 3 THEN pick(chance(trip_id, 'says'), ['Great ride', 'Friendly', 'Ótimo!'])
        ELSE pick(chance(trip_id, 'says'), ['Late', 'Rude driver', 'Dirty car', 'Felt UNSAFE'])
        END AS comment
FROM trips WHERE status = 'completed' AND chance(trip_id, 'rated') < 0.4;

CREATE TABLE tickets AS
SELECT trip_id + 7000000 AS ticket_id, rider_id,
    CASE WHEN topic <> 'account' THEN trip_id END AS trip_id, topic,
    pick(chance(trip_id, 'body'), ['I was charged too much for this ride.',
        'Nobody came and the app kept me waiting.', 'Please REFUND me, this is the second time.',
        'I left my phone on the back seat.', 'I will ask my bank for a chargeback.'])
        || ' Reference ' || md5(trip_id::VARCHAR) AS body,
    moment(day + 0.1) AS opened_at,
    CASE WHEN chance(trip_id, 'open') > 0.01 + (day / 730) ** 40
        THEN moment(day + 0.11 + 9 * chance(trip_id, 'slow') ** 5) END AS closed_at
FROM (
    SELECT *, pick(chance(trip_id, 'topic'), ['fare', 'account', 'lost item', 'safety']) AS topic
    FROM trips WHERE chance(trip_id, 'ticket') < 0.035 * surge ** 2
);

CREATE TABLE assignments AS
SELECT experiment, rider_key(n) AS rider_id,
    CASE WHEN chance(n, experiment || ' arm') < 0.5 THEN 'control' ELSE 'treatment' END AS variant,
    moment(first_day + 7 * chance(n, 'assigned')) AS assigned_at
FROM (VALUES ('new_home_screen', 0.5, 400), ('upfront_tips', 0.05, 600), ('pass_trial', 0.005, 650))
    AS e(experiment, share, first_day), generate_series(1, scaled(270000)) AS t(n)
WHERE chance(n, experiment) < share ORDER BY 1, 2;

CREATE TABLE flagged_cards AS
SELECT card(n) AS card_fingerprint,
    pick(chance(n, 'why'), ['stolen', 'chargebacks', 'card testing']) AS reason,
    DATE '2025-01-01' + (300 * chance(n, 'when'))::INTEGER AS flagged_on
FROM generate_series(1, scaled(400000)) AS t(n) WHERE chance(n, 'flagged') < 0.004;
