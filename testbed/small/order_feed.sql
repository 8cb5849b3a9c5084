-- PostgreSQL and SQLite: the newest orders that a poller has not seen, with who placed them.
SELECT o_orderkey, o_totalprice, c_name
FROM orders JOIN customer ON c_custkey = o_custkey
WHERE o_orderkey > $recent_order_id
ORDER BY o_orderkey DESC
LIMIT 10
