"""Plan a query from declared tables, statistics and engines, and print the plan as JSON."""

import thalweg
from thalweg import DeclaredDatabase, DeclaredTable, Statistics
from thalweg.extend import CostProfile

ORDERS = DeclaredTable(
    rows=50_000_000,
    columns={"id": "BIGINT", "customer": "BIGINT", "total": "DECIMAL(12,2)"},
    keys=["id"],
    indexes=["customer"],
    statistics={"customer": Statistics(distinct=2_000_000)},
)
CUSTOMERS = DeclaredTable(
    rows=2_000_000,
    columns={"id": "BIGINT", "country": "VARCHAR"},
    keys=["id"],
    statistics={"country": Statistics(distinct=60, common={"US": 0.4, "IS": 0.0005})},
)
FAR_AWAY = CostProfile(latency=0.04, bandwidth=12e6)

SOURCES = {
    "shop": DeclaredDatabase("postgres", {"orders": ORDERS}, FAR_AWAY),
    "customers": CUSTOMERS,
}
QUERY = """
SELECT c.id, sum(o.total) FROM customers c JOIN shop.orders o ON o.customer = c.id
WHERE c.country = $country GROUP BY c.id
"""


def main():
    with thalweg.declare(SOURCES) as db:
        print(db.explain(QUERY, {"country": "IS"}).to_json())


if __name__ == "__main__":
    main()
