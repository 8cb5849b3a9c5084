"""The tables of every case. Their statistics and the engines' speeds are fixed here."""

from datetime import date

import thalweg
from thalweg import DeclaredDatabase, DeclaredTable, Statistics
from thalweg.extend import CostProfile

ORDERS = DeclaredTable(
    10_000_000,
    {
        "id": "BIGINT",
        "customer_id": "BIGINT",
        "store_id": "INTEGER",
        "day": "DATE",
        "placed": "TIMESTAMP",
        "status": "VARCHAR",
        "total": "DECIMAL(12,2)",
        "note": "VARCHAR",
    },
    keys=["id"],
    indexes=["customer_id", "day"],
    not_null=["store_id"],
    statistics={
        "customer_id": Statistics(1_000_000),
        "store_id": Statistics(200),
        "day": Statistics(1_800, histogram=(date(2020, 1, 1), date(2024, 12, 31))),
        "status": Statistics(4),
    },
)
ITEMS = DeclaredTable(
    40_000_000,
    {"order_id": "BIGINT", "product_id": "BIGINT", "quantity": "INTEGER"},
    indexes=["order_id"],
    not_null=["order_id"],
    statistics={"order_id": Statistics(10_000_000), "product_id": Statistics(50_000)},
)
EVENTS = DeclaredTable(
    20_000_000,
    {"id": "BIGINT", "kind": "INTEGER", "at": "TIMESTAMP"},
    keys=["id"],
    statistics={"id": Statistics(20_000_000, correlation=1.0)},
)
CUSTOMERS = DeclaredTable(
    1_000_000,
    {"id": "BIGINT", "name": "VARCHAR", "city": "VARCHAR"},
    keys=["id"],
    indexes=["city"],
    statistics={"name": Statistics(900_000), "city": Statistics(20_000)},
)
STORES = DeclaredTable(
    200,
    {"id": "INTEGER", "region": "VARCHAR", "tags": "VARCHAR[]"},
    keys=["id"],
    statistics={"region": Statistics(5)},
)
VIPS = DeclaredTable(
    50,
    {"customer_id": "BIGINT", "perks": "VARCHAR[]"},
    statistics={"customer_id": Statistics(50)},
)
VISITS = DeclaredTable(
    50_000_000,
    {"customer_id": "BIGINT", "page": "VARCHAR"},
    statistics={"customer_id": Statistics(1_000_000)},
)

SERVER = CostProfile(latency=1e-3, bandwidth=1e8)
EMBEDDED = CostProfile(
    scan_row=2e-9,
    columnar=True,
    join_row=8e-9,
    aggregate_row=3e-9,
    group=4e-8,
    sort_row=1e-9,
    operation=5e-10,
    decimal_operation=1e-9,
    fetch_row=1e-8,
    fetch_value=1e-8,
)


def session():
    sources = {
        "shop": DeclaredDatabase(
            "postgres", {"orders": ORDERS, "items": ITEMS, "events": EVENTS}, SERVER
        ),
        "crm": DeclaredDatabase("mysql", {"customers": CUSTOMERS}, SERVER),
        "stores": STORES,
        "vips": VIPS,
        "visits": VISITS,
    }
    return thalweg.declare(sources, local_profile=EMBEDDED)
