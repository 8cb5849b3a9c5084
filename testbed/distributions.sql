-- Every random number is a hash of a row's number and a label, so the data is the same on each run.
CREATE MACRO chance(n, label) AS (hash(hash(n::BIGINT) // 2 + hash(label) // 2) >> 11) / 2 ** 53;
-- 1 to `count`, where k has weight 1 / (k + flat): Zipf's law, with a flatter head as `flat` grows.
CREATE MACRO zipf(u, count, flat) AS
    least(floor(flat * ((count + flat) / flat) ** u - flat)::BIGINT + 1, count);
CREATE MACRO pick(u, choices) AS choices[zipf(u, len(choices), 0.5)];
CREATE MACRO scaled(count) AS ceil(count * getvariable('scale'))::BIGINT;
