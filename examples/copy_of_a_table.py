"""A rule that offers another table with the same rows. The search takes it where it is cheaper."""

import sqlite3
import tempfile
from contextlib import closing

import thalweg
from thalweg.extend import Pattern, Scan, rule


@rule(Pattern(Scan, when=lambda scan: scan.table.name == "crm.customers"))
def read_replicated_customers(context, scan):
    """The shop keeps a current replica of the customers, beside its orders."""
    yield scan.replace(table=context.table("shop", "customers_replica"))


QUERY = """
    SELECT country, sum(total) AS total
    FROM crm.customers AS c JOIN shop.orders AS o ON o.customer = c.id
    WHERE o.id < 300 GROUP BY country ORDER BY country"""
CUSTOMERS = [(n, ("Chile", "Kenya", "Norway")[n % 3]) for n in range(60_000)]
ORDERS = [(n, n % 60_000, n % 50) for n in range(90_000)]


def make_sources(folder):
    sources = {"crm": f"{folder}/crm.sqlite", "shop": f"{folder}/shop.sqlite"}
    for source, table in ("crm", "customers"), ("shop", "customers_replica"):
        with closing(sqlite3.connect(sources[source])) as database, database:
            database.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, country TEXT)")
            database.executemany(f"INSERT INTO {table} VALUES (?, ?)", CUSTOMERS)
    with closing(sqlite3.connect(sources["shop"])) as shop, shop:
        shop.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INT, total INT)")
        shop.executemany("INSERT INTO orders VALUES (?, ?, ?)", ORDERS)
    return sources


def main():
    with tempfile.TemporaryDirectory() as folder:
        sources = make_sources(folder)
        with thalweg.connect(sources, rules=[read_replicated_customers]) as db:
            without = db.explain(QUERY, disabled_rules=["read_replicated_customers"])
            print(f"Without the rule, rows move between the two databases:\n{without.shape()}\n")
            print(f"With it, the shop joins its replica:\n{db.explain(QUERY).shape()}\n")
            print(db.sql(QUERY).fetchall())


if __name__ == "__main__":
    main()
