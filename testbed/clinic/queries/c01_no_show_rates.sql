-- Operations report: this year's no-show rate by region and month.
SELECT s.region, strftime(a.starts_at, '%Y-%m') AS month, count(*) AS appointments,
    round(100.0 * count(*) FILTER (a.status = 'no_show') / count(*), 1) AS no_show_percent
FROM appointments a JOIN sites s ON s.id = a.site_id
WHERE year(a.starts_at) = 2025 AND a.status <> 'cancelled'
GROUP BY ALL
ORDER BY ALL;
