CREATE TABLE cities (
    city_id INTEGER PRIMARY KEY, name VARCHAR, country VARCHAR, currency VARCHAR, launched_on DATE
);
CREATE TABLE zones (zone_id INTEGER PRIMARY KEY, city_id INTEGER, name VARCHAR, kind VARCHAR);
CREATE TABLE exchange_rates (
    currency VARCHAR, day DATE, usd_rate DECIMAL(12, 6), PRIMARY KEY (currency, day)
);
CREATE TABLE weather (
    city_id INTEGER, hour TIMESTAMPTZ, temperature DOUBLE, rain_mm DOUBLE,
    PRIMARY KEY (city_id, hour)
);
CREATE TABLE drivers (
    driver_id INTEGER PRIMARY KEY, city_id INTEGER, name VARCHAR, fleet VARCHAR, vehicle VARCHAR,
    is_electric BOOLEAN, joined_on DATE
);
CREATE TABLE promotions (code VARCHAR PRIMARY KEY, campaign VARCHAR, percent_off INTEGER);
CREATE TABLE assignments (
    experiment VARCHAR, rider_id UUID, variant VARCHAR, assigned_at TIMESTAMPTZ,
    PRIMARY KEY (experiment, rider_id)
);
CREATE TABLE flagged_cards (card_fingerprint VARCHAR PRIMARY KEY, reason VARCHAR, flagged_on DATE);

CREATE TABLE riders (
    rider_id UUID PRIMARY KEY, email VARCHAR, city_id INTEGER, channel VARCHAR, company VARCHAR,
    referred_by UUID, signed_up_at TIMESTAMPTZ
);
CREATE TABLE trips (
    trip_id BIGINT PRIMARY KEY, rider_id UUID, driver_id INTEGER, city_id INTEGER,
    pickup_zone_id INTEGER, dropoff_zone_id INTEGER, product VARCHAR, status VARCHAR,
    requested_at TIMESTAMPTZ, picked_up_at TIMESTAMPTZ, distance_km DOUBLE, surge DECIMAL(3, 1),
    fare DECIMAL(10, 2), promo_code VARCHAR
);
CREATE TABLE payments (
    trip_id BIGINT PRIMARY KEY, method VARCHAR, card_fingerprint VARCHAR, currency VARCHAR,
    amount DECIMAL(10, 2), tip DECIMAL(10, 2), state VARCHAR, paid_at TIMESTAMPTZ
);
CREATE TABLE ratings (trip_id BIGINT PRIMARY KEY, driver_id INTEGER, stars SMALLINT, comment VARCHAR);
CREATE TABLE tickets (
    ticket_id BIGINT PRIMARY KEY, rider_id UUID, trip_id BIGINT, topic VARCHAR, body VARCHAR,
    opened_at TIMESTAMPTZ, closed_at TIMESTAMPTZ
);
-- A view in the database: workloads.toml defines it.
CREATE TABLE driver_earnings (
    trip_id BIGINT, driver_id INTEGER, city_id INTEGER, requested_at TIMESTAMPTZ,
    fare DECIMAL(10, 2), tip DECIMAL(10, 2)
);
