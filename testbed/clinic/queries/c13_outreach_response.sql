-- Marketing: how many of the patients who were called booked within thirty days?
SELECT o.campaign, count(DISTINCT upper(trim(o.mrn))) AS called, count(DISTINCT p.id) AS on_file,
    count(DISTINCT a.patient_id) AS booked
FROM outreach o
LEFT JOIN patients p ON p.mrn = upper(trim(o.mrn))
LEFT JOIN appointments a ON a.patient_id = p.id AND a.status <> 'cancelled'
    AND a.booked_at >= o.contacted_on AND a.booked_at < o.contacted_on + INTERVAL 30 DAY
GROUP BY o.campaign
ORDER BY o.campaign;
