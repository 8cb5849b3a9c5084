-- Whom to survey: riders in a test who took a premium trip, unless they raised a safety ticket.
SELECT rider_id FROM assignments WHERE experiment = 'upfront_tips' AND variant = 'treatment'
INTERSECT
SELECT rider_id FROM trips WHERE product = 'premium' AND status = 'completed'
EXCEPT
SELECT rider_id FROM tickets WHERE topic = 'safety'
ORDER BY rider_id
