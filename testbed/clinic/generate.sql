-- Three years of a chain of clinics. The random numbers come from ../distributions.sql.
-- A few patients visit often, mostly at their own site, and keep their diagnoses and drugs.
CREATE MACRO patient_count() AS scaled(150000);
CREATE MACRO appointment_count() AS scaled(900000);
CREATE MACRO last_day() AS DATE '2025-12-31';
CREATE MACRO below(n, label, count) AS floor(chance(n, label) * count)::INTEGER;
CREATE MACRO record_number(id) AS printf('MRN%07d', id);

CREATE TABLE sites AS
SELECT n AS id, 'Clinic ' || n AS name,
    pick(chance(n, 'region'), ['Metro', 'North', 'Coast', 'Valley', 'Hills']) AS region
FROM generate_series(1, 40) AS t(n);

CREATE TABLE staff AS
SELECT n AS id, 'Clinician ' || n AS name, (n - 1) // 15 + 1 AS site_id,
    pick(chance(n, 'specialty'), ['family', 'internal', 'nursing', 'cardiology', 'psychiatry'])
        AS specialty,
    DATE '2025-09-01' + below(n, 'licence', 1500) AS licence_expires
FROM generate_series(1, 600) AS t(n);

CREATE TABLE payers AS
SELECT n AS id, 'Plan ' || n AS name, ['commercial', 'public', 'employer'][n % 3 + 1] AS kind,
    [90, 180, 60, 120][n % 4 + 1] AS filing_days
FROM generate_series(1, 25) AS t(n);

-- A code is one of sixty variants of a category.
CREATE TABLE diagnosis_codes AS
SELECT n, ['I10', 'J06', 'E11', 'M54', 'F32', 'Z00', 'J45', 'N39', 'N18', 'I50'][(n - 1) % 10 + 1]
        || '.' || (n - 1) // 10 AS code,
    ['hypertension', 'common cold', 'diabetes', 'back pain', 'depression', 'check-up', 'asthma',
        'urinary infection', 'kidney disease', 'heart failure'][(n - 1) % 10 + 1] AS condition,
    n % 2 = 1 OR n % 10 = 0 AS chronic
FROM generate_series(1, 600) AS t(n);

CREATE TABLE drugs AS
SELECT n AS id, 'drug-' || n AS name,
    ['antihypertensive', 'antibiotic', 'statin', 'antidiabetic', 'antidepressant', 'nsaid',
        'inhaler', 'antacid', 'steroid', 'opioid', 'anticoagulant', 'benzodiazepine'
    ][(n - 1) % 12 + 1] AS class, 0.05 + 40 * chance(n, 'cost') ** 6 AS unit_cost
FROM generate_series(1, 900) AS t(n);

CREATE TABLE lab_tests AS
SELECT * FROM (VALUES (1, 'GLU', 'Glucose', 70, 110), (2, 'HGB', 'Haemoglobin', 12, 17),
    (3, 'CREA', 'Creatinine', 0.6, 1.3), (4, 'K', 'Potassium', 3.5, 5.1),
    (5, 'A1C', 'Haemoglobin A1c', 4, 6.4), (6, 'LDL', 'LDL cholesterol', 50, 130),
    (7, 'NA', 'Sodium', 135, 145), (8, 'ALT', 'Alanine transaminase', 20, 55),
    (9, 'TSH', 'Thyrotropin', 1.4, 4), (10, 'INR', 'Clotting ratio', 0.8, 1.2)
) AS t(n, code, name, low, high);

-- Every 200th patient is the previous one, registered again.
CREATE TABLE patients AS
SELECT n AS id, record_number(n) AS mrn, n - (n % 200 = 0)::INTEGER AS person,
    pick(chance(person, 'first'), ['Maria', 'James', 'Wei', 'Aisha', 'José', 'Anna', 'Sam', 'Zoë'])
        AS first_name,
    pick(chance(person, 'stem'), ['Ander', 'John', 'Peter', 'Robin', 'Wil', 'Mar', 'Hal', 'Ols'])
        || pick(chance(person, 'middle'), ['', 'ing', 'by', 'er', 'an', 'el'])
        || pick(chance(person, 'end'), ['son', 'sen', 'ton', 'ez', 'ski', 'ford']) AS surname,
    CASE WHEN person < n THEN upper(surname) || ' ' ELSE surname END AS last_name,
    DATE '1932-01-01' + below(person, 'born', 33000) AS birth_date,
    CASE WHEN chance(n, 'sex') < 0.53 THEN 'F' WHEN chance(n, 'sex') < 0.99 THEN 'M' END AS sex,
    CASE WHEN chance(n, 'email') < 0.7 THEN lower(surname) || n || '@example.org' END AS email,
    zipf(chance(person, 'site'), 40, 6) AS site_id,
    printf('%05d', 20000 + site_id * 100 + below(person, 'postcode', 30)) AS postcode,
    CASE WHEN chance(n, 'insured') < 0.9 THEN zipf(chance(n, 'payer'), 25, 1) END AS payer_id,
    CASE WHEN chance(n, 'died') < 0.01 THEN last_day() - below(n, 'death', 400) END AS died_on
FROM generate_series(1, patient_count()) AS t(n);

-- The diary runs a month past the last day. Multiplying by a prime scatters the frequent visitors.
CREATE TABLE appointments AS
SELECT n AS id, p.id AS patient_id,
    CASE WHEN chance(n, 'away') < 0.1 THEN zipf(chance(n, 'elsewhere'), 40, 6)
        ELSE p.site_id END AS site,
    site AS site_id, (site - 1) * 15 + zipf(chance(n, 'clinician'), 15, 8) AS staff_id,
    DATE '2023-01-01' + floor(1126 * (n / appointment_count()) ** 0.9)::INTEGER AS day,
    day + to_minutes(480 + 15 * below(n, 'slot', 40)) AS starts_at,
    zipf(chance(n, 'notice'), 90, 2) AS notice,
    starts_at - to_days(notice::INTEGER) - to_minutes(below(n, 'booked', 300)) AS booked_at,
    pick(chance(n, 'length'), [15, 30, 45, 60]) AS minutes,
    pick(chance(n, 'channel'), ['phone', 'portal', 'desk', NULL]) AS channel,
    CASE WHEN chance(n, 'status') < 0.1 THEN 'cancelled' WHEN day > last_day() THEN 'booked'
        WHEN chance(n, 'status') < 0.15 + notice / 600 THEN 'no_show' ELSE 'completed' END AS status
FROM generate_series(1, appointment_count()) AS t(n)
JOIN patients p ON p.id = zipf(chance(n, 'patient'), patient_count(), patient_count() / 40)
    * 2147483647 % patient_count() + 1
WHERE died_on IS NULL OR day <= died_on OR chance(n, 'wrong patient') < 0.05
ORDER BY id;

CREATE TABLE encounters AS
SELECT row_number() OVER (ORDER BY a.id) AS id, a.id AS appointment_id, patient_id, staff_id,
    site_id, pick(chance(a.id, 'kind'), ['office', 'video', 'annual', 'urgent']) AS kind,
    starts_at + to_minutes(zipf(chance(a.id, 'wait'), 90, 5)) AS started_at,
    CASE WHEN chance(a.id, 'unsigned') > 0.01
        THEN started_at + to_hours(zipf(chance(a.id, 'signed'), 200, 0.5)) END AS signed_at,
    CASE WHEN kind <> 'video'
        THEN 100 + below(patient_id, 'pressure', 40) + below(a.id, 'reading', 25) END AS systolic,
    pick(chance(a.id, 'complaint'), ['Routine review', 'Cough and fever', 'Medication refill',
        'Lower back pain', 'Tired and low', 'Dizzy after a fall', 'Chest pain on exertion', NULL])
        || pick(chance(a.id, 'plan'), ['. Continue current treatment.', '. Return in three months.',
        '. Blood tests ordered.', '. Advised to stop smoking.', '. Referred to a specialist.']) AS note
FROM appointments a WHERE status = 'completed' AND chance(a.id, 'lost') > 0.002 ORDER BY 1;

-- A few codes were typed without their dot.
CREATE TABLE diagnoses AS
WITH coded AS (
    SELECT id, seq, id * 4 + seq AS event, zipf(CASE WHEN chance(event, 'usual') < 0.6
        THEN chance(patient_id * 4 + seq, 'condition') ELSE chance(event, 'new') END, 600, 2) AS n
    FROM encounters, generate_series(1, 3) AS t(seq) WHERE chance(id, 'codes') < 0.99 / seq ** 2
)
SELECT id AS encounter_id, seq,
    CASE WHEN chance(event, 'typo') < 0.002 THEN replace(code, '.', '') ELSE code END AS code
FROM coded JOIN diagnosis_codes USING (n) ORDER BY 1, 2;

CREATE TABLE prescriptions AS
WITH events AS (
    SELECT *, id * 4 + seq AS event FROM encounters, generate_series(1, 3) AS t(seq)
    WHERE chance(id, 'drugs') < 0.45 / seq ** 1.5
)
SELECT row_number() OVER (ORDER BY event) AS id, e.id AS encounter_id, patient_id,
    staff_id AS prescriber_id, zipf(CASE WHEN chance(event, 'repeat') < 0.6
        THEN chance(patient_id * 4 + seq, 'usual drug') ELSE chance(event, 'drug') END, 900, 2)
        AS drug_id,
    started_at::DATE AS written_on, pick(chance(event, 'supply'), [30, 90, 7, 14]) AS days_supply,
    pick(chance(event, 'dose'), [10, 20, 5, 2.5, 50, 500, NULL]) AS dose_mg
FROM events e ORDER BY 1;

CREATE TABLE lab_results AS
WITH events AS (
    SELECT id AS encounter_id, patient_id, started_at, code, low, high, id * 16 + n AS event,
        chance(patient_id * 16 + n, 'level') ** 3 + chance(event, 'variation') - 0.15 AS level
    FROM encounters, lab_tests WHERE chance(id, 'tested') < 0.4 AND chance(event, 'test') < n ** -0.4
)
SELECT row_number() OVER (ORDER BY event) AS id, encounter_id, patient_id, code AS test_code,
    started_at + INTERVAL 20 MINUTE AS collected_at,
    collected_at + to_minutes(30 + zipf(chance(event, 'turnaround'), 4000, 100)) AS reported_at,
    CASE WHEN chance(event, 'spoiled') < 0.015
        THEN pick(chance(event, 'remark'), ['Haemolysed', 'Too little sample', 'No label']) END
        AS remark,
    CASE WHEN remark IS NULL THEN low + (high - low) * level END AS result
FROM events ORDER BY 1;

CREATE TABLE claims AS
SELECT row_number() OVER (ORDER BY e.id) AS id, printf('C-%08d', e.id * 7) AS claim_number,
    e.id AS encounter_id, payer_id,
    least(started_at::DATE + zipf(chance(e.id, 'filed'), 130, 0.5)::INTEGER, last_day())
        AS submitted_on,
    CASE WHEN chance(e.id, 'open') < 0.01 + 0.9 ** ((last_day() - submitted_on) / 3) THEN 'pending'
        WHEN chance(e.id, 'denied') < 0.05 + payer_id / 200 THEN 'denied' ELSE 'paid' END AS status,
    round(60 + 900 * chance(e.id, 'billed') ** 4, 2) AS billed,
    CASE status WHEN 'paid' THEN round(billed * (0.85 - payer_id / 100), 2) END AS paid,
    CASE status WHEN 'denied' THEN pick(chance(e.id, 'reason'),
        ['not covered', 'coding error', 'no authorization', 'duplicate']) END AS denial_reason
FROM encounters e JOIN patients p ON p.id = patient_id
WHERE payer_id IS NOT NULL AND chance(e.id, 'unbilled') > 0.015 ORDER BY 1;

-- The bank's extract for the last half year, with some payments missing, short or misnumbered.
CREATE TABLE remittances AS
SELECT claim_number || CASE WHEN chance(id, 'misnumbered') < 0.004 THEN 'R' ELSE '' END
        AS claim_number,
    least(submitted_on + 10 + below(id, 'received', 30), last_day()) AS received_on,
    paid - CASE WHEN chance(id, 'short') < 0.02 THEN 15 ELSE 0 END AS amount
FROM claims WHERE status = 'paid' AND submitted_on >= '2025-07-01' AND chance(id, 'missing') > 0.01
ORDER BY received_on, id;

-- A call centre's spreadsheet, typed in by its staff.
CREATE TABLE outreach AS
SELECT CASE WHEN chance(n, 'typed') < 0.05 THEN ' ' || lower(number) ELSE number END AS mrn,
    pick(chance(n, 'campaign'), ['flu', 'annual visit', 'blood pressure']) AS campaign,
    DATE '2025-09-01' + below(n, 'contacted', 60) AS contacted_on
FROM (SELECT n, record_number(1 + below(n, 'called', patient_count() * 1.01)) AS number
    FROM generate_series(1, scaled(6000)) AS t(n));
