"""`thalweg demo`: a query across a SQLite database and two files, all made on the spot."""

from __future__ import annotations

import sqlite3
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from thalweg.session.connecting import connect

ORDERS, CUSTOMERS = 200_000, 20_000

QUERY = """\
SELECT c.country, count(*) AS orders, sum(o.cents) / 100 AS revenue
FROM shop.orders AS o
JOIN customers AS c ON c.id = o.customer_id
JOIN signups AS s ON s.email = c.email
WHERE s.campaign = 'spring' AND o.status = 'paid'
GROUP BY c.country
ORDER BY revenue DESC"""

_SHOP = f"""
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, status TEXT, cents INTEGER
);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ORDERS})
INSERT INTO orders
SELECT i, i * 7919 % {CUSTOMERS}, iif(i % 7, 'paid', 'refunded'), 500 + i * 104729 % 19501 FROM n;
CREATE INDEX orders_by_customer ON orders (customer_id);
ANALYZE;
"""
_CUSTOMERS = f"""
SELECT i AS id, 'customer' || i || '@example.com' AS email,
    ['Brazil', 'France', 'India', 'Japan', 'Kenya'][1 + i % 13 % 5] AS country
FROM range({CUSTOMERS}) AS t(i)
"""
_SIGNUPS = """
SELECT 'customer' || i * 61 || '@example.com' AS email,
    ['spring', 'summer', 'winter'][1 + i % 3] AS campaign
FROM range(300) AS t(i)
"""


def run(_: Namespace) -> None:
    with TemporaryDirectory(prefix="thalweg-demo-") as folder:
        sources = make_sources(Path(folder))
        with connect(sources) as db:
            _section("Sources", *(f"{name:10} {path.name}" for name, path in sources.items()))
            _section("Query", QUERY)
            _section("Plan", str(db.explain(QUERY)))
            result = db.sql(QUERY)
            _section("Answer", *result.grid().lines())
    stats = result.stats
    moves = [f"{move.rows:>7,}  {move.movement} ({move.source})" for move in stats.transfers]
    total = f"{stats.rows_moved:>7,}  in all, where shop.orders holds {ORDERS:,}"
    _section("Rows moved", *moves, total)


def make_sources(folder: Path) -> dict[str, Path]:
    shop, customers, signups = (
        folder / name for name in ("shop.sqlite", "customers.parquet", "signups.csv")
    )
    with closing(sqlite3.connect(shop)) as database:
        database.executescript(_SHOP)
    with duckdb.connect() as files:
        files.sql(_CUSTOMERS).write_parquet(str(customers))
        files.sql(_SIGNUPS).write_csv(str(signups))
    return {"shop": shop, "customers": customers, "signups": signups}


def _section(title: str, *lines: str) -> None:
    print(title, "─" * len(title), *lines, "", sep="\n")
