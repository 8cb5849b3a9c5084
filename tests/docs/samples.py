"""The data that the docs' examples may use. Every database holds both of `TABLES`."""

from datetime import date

import duckdb
import pandas as pd

from testbed.servers import SqliteDatabase

TABLES = {
    "orders": """
        SELECT i AS id, i % 500 AS customer_id, DATE '2026-01-01' + (i % 365)::INT AS day,
            if(i % 7 = 0, 'refunded', 'paid') AS status, (5 + i % 200)::DECIMAL(10, 2) AS total
        FROM range(1, 5001) t(i)""",
    "customers": """
        SELECT i AS id, 'Customer ' || i AS name, 'customer' || i || '@example.com' AS email,
            ['Brazil', 'France', 'Japan'][1 + i % 3] AS country
        FROM range(500) t(i)""",
}
FILES = {
    "customers.parquet": TABLES["customers"],
    "events/1.parquet": """
        SELECT i % 500 AS customer_id, ['view', 'click'][1 + i % 2] AS kind,
            DATE '2026-01-01' + (i % 365)::INT AS day
        FROM range(2000) t(i)""",
    "returns.csv": """
        SELECT i * 7 AS order_id, ['damaged', 'late', 'late'][1 + i % 3] AS reason,
            strftime(DATE '2026-01-13' + i::INT, '%d/%m/%Y') AS day
        FROM range(1, 31) t(i)""",
}
SOURCES = {
    "shop": "shop.sqlite",
    "crm": "crm.sqlite",
    "app": "app.sqlite",
    "events": "events/*.parquet",
    "returns": "returns.csv",
}


def fill(database):
    with duckdb.connect() as connection:
        for name, query in TABLES.items():
            database.load(name, connection.sql(query).to_arrow_table(), primary_key=["id"])


def write_files(folder):
    """Also gives the Python values that examples may name."""
    (folder / "events").mkdir()
    with duckdb.connect() as connection:
        for name, query in FILES.items():
            connection.execute(f"COPY ({query}) TO '{folder / name}'")
    fill(SqliteDatabase(folder / "shop.sqlite"))
    for name in ("crm.sqlite", "app.sqlite"):
        (folder / name).write_bytes((folder / "shop.sqlite").read_bytes())
    budget = pd.DataFrame({"country": ["Brazil", "Japan"], "amount": [100, 200]})
    budget.to_excel(folder / "budget.xlsx", sheet_name="2026", index=False)
    return {"frame": pd.DataFrame({"customer_id": [1, 2, 3]}), "day": date(2026, 6, 1)}
