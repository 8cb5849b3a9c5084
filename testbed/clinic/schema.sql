CREATE TABLE patients (
    id INTEGER PRIMARY KEY, mrn VARCHAR, first_name VARCHAR, last_name VARCHAR, birth_date DATE,
    sex VARCHAR, email VARCHAR, postcode VARCHAR, site_id INTEGER, payer_id INTEGER, died_on DATE
);
CREATE TABLE appointments (
    id INTEGER PRIMARY KEY, patient_id INTEGER, staff_id INTEGER, site_id INTEGER,
    booked_at TIMESTAMP, starts_at TIMESTAMP, minutes INTEGER, channel VARCHAR, status VARCHAR
);
CREATE TABLE encounters (
    id INTEGER PRIMARY KEY, appointment_id INTEGER, patient_id INTEGER, staff_id INTEGER,
    site_id INTEGER, kind VARCHAR, started_at TIMESTAMP, signed_at TIMESTAMP, systolic INTEGER,
    note VARCHAR
);
CREATE TABLE diagnoses (
    encounter_id INTEGER, seq INTEGER, code VARCHAR, PRIMARY KEY (encounter_id, seq)
);
CREATE TABLE prescriptions (
    id INTEGER PRIMARY KEY, encounter_id INTEGER, patient_id INTEGER, prescriber_id INTEGER,
    drug_id INTEGER, written_on DATE, days_supply INTEGER, dose_mg DECIMAL(7, 2)
);
CREATE TABLE lab_results (
    id INTEGER PRIMARY KEY, encounter_id INTEGER, patient_id INTEGER, test_code VARCHAR,
    collected_at TIMESTAMP, reported_at TIMESTAMP, result DECIMAL(9, 2), remark VARCHAR
);
CREATE TABLE claims (
    id INTEGER PRIMARY KEY, claim_number VARCHAR, encounter_id INTEGER, payer_id INTEGER,
    submitted_on DATE, status VARCHAR, billed DECIMAL(10, 2), paid DECIMAL(10, 2),
    denial_reason VARCHAR
);
CREATE TABLE sites (id INTEGER PRIMARY KEY, name VARCHAR, region VARCHAR);
CREATE TABLE staff (
    id INTEGER PRIMARY KEY, name VARCHAR, specialty VARCHAR, site_id INTEGER, licence_expires DATE
);
CREATE TABLE payers (id INTEGER PRIMARY KEY, name VARCHAR, kind VARCHAR, filing_days INTEGER);
CREATE TABLE diagnosis_codes (code VARCHAR PRIMARY KEY, condition VARCHAR, chronic BOOLEAN);
CREATE TABLE drugs (
    id INTEGER PRIMARY KEY, name VARCHAR, class VARCHAR, unit_cost DECIMAL(8, 2)
);
CREATE TABLE lab_tests (
    code VARCHAR PRIMARY KEY, name VARCHAR, low DECIMAL(9, 2), high DECIMAL(9, 2)
);
CREATE TABLE remittances (claim_number VARCHAR, received_on DATE, amount DECIMAL(10, 2));
CREATE TABLE outreach (mrn VARCHAR, campaign VARCHAR, contacted_on DATE);
