-- Laboratory report: last quarter's turnaround, spoiled samples and abnormal results by test.
SELECT t.name, count(*) AS samples,
    median(date_diff('minute', r.collected_at, r.reported_at)) AS median_minutes,
    quantile_disc(date_diff('minute', r.collected_at, r.reported_at), 0.9) AS p90_minutes,
    count(r.remark) AS spoiled, count(*) FILTER (r.result NOT BETWEEN t.low AND t.high) AS abnormal
FROM lab_results r JOIN lab_tests t ON t.code = r.test_code
WHERE date_trunc('quarter', r.collected_at) = DATE '2025-10-01'
GROUP BY t.name
ORDER BY t.name;
