"""A rule and a cost model of your own, added to a session."""

import sqlite3
import tempfile
from contextlib import closing

import thalweg
from thalweg.extend import LOCAL, Aggregate, AggregateCall, CostModel, Pattern, rule


def counts_distinct(aggregate):
    calls = [call for _, call in aggregate.aggregates]
    return len(calls) == 1 and calls[0].name == "count" and calls[0].distinct


@rule(Pattern(Aggregate, when=counts_distinct))
def count_key_without_distinct(context, aggregate):
    """No value of a key repeats, so counting its distinct values is counting its values."""
    [(column, call)] = aggregate.aggregates
    if aggregate.input.props.has_key(frozenset(call.args)):
        plain = AggregateCall("count", call.args, call.type)
        yield aggregate.replace(aggregates=((column, plain),))


class OurCosts(CostModel):
    """We pay for each row that leaves a database, but DISTINCT in one is dearer still."""

    def fetch(self, engine, rows, columns):
        return super().fetch(engine, rows, columns) + rows * 1e-6

    def operator(self, engine, operator, rows):
        cost = super().operator(engine, operator, rows)
        if engine != LOCAL and isinstance(operator, Aggregate) and counts_distinct(operator):
            return cost * 1_000
        return cost


QUERY = "SELECT count(DISTINCT id) FROM shop.orders"


def make_shop(path):
    with closing(sqlite3.connect(path)) as shop, shop:
        shop.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER)")
        shop.executemany("INSERT INTO orders VALUES (?, ?)", ((n, n % 100) for n in range(20_000)))
    return path


def main():
    with tempfile.TemporaryDirectory() as folder:
        sources = {"shop": make_shop(f"{folder}/shop.sqlite")}
        rules = [count_key_without_distinct]
        with thalweg.connect(sources, rules=rules, cost_model=OurCosts) as db:
            without = db.explain(QUERY, disabled_rules=["count_key_without_distinct"])
            print(f"Without the rule, the rows are fetched:\n{without.shape()}\n")
            print(f"With it, the source counts them:\n{db.explain(QUERY).shape()}\n")
            print(db.sql(QUERY).fetchall())


if __name__ == "__main__":
    main()
