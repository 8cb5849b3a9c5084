"""A far source gets fewer, larger steps. Each query is planned for a near link and a far one."""

from dataclasses import replace

import pytest

import thalweg
from thalweg import DeclaredDatabase, DeclaredTable, Statistics
from thalweg.algebra.plan import Transfer
from thalweg.algebra.relations import Recursion
from thalweg.extend import LOCAL, CostProfile

NEAR = CostProfile(latency=1e-4, bandwidth=1.25e8)
FAR = replace(NEAR, latency=0.02)

ORDERS = DeclaredTable(
    10_000_000,
    {"id": "BIGINT", "product": "BIGINT", "customer": "BIGINT", "total": "BIGINT"},
    keys=["id"],
    indexes=["customer"],
    statistics={"product": Statistics(20_000), "customer": Statistics(1_000_000)},
)
PRODUCTS = DeclaredTable(20_000, {"id": "BIGINT", "price": "BIGINT"}, keys=["id"])
CUSTOMERS = DeclaredTable(1_000_000, {"id": "BIGINT", "name": "VARCHAR"}, keys=["id"])
STAFF = DeclaredTable(
    100_000,
    {"id": "BIGINT", "boss": "BIGINT", "hired": "DATE"},
    keys=["id"],
    indexes=["boss", "hired"],
    statistics={"boss": Statistics(20_000), "hired": Statistics(5_000)},
)
VIPS = DeclaredTable(10, {"customer": "BIGINT", "perks": "VARCHAR[]"}, keys=["customer"])


def explain(sql, shop, crm=None):
    in_crm = {"products": PRODUCTS, "customers": CUSTOMERS, "staff": STAFF}
    sources = {
        "shop": DeclaredDatabase("postgres", {"orders": ORDERS}, shop),
        "crm": DeclaredDatabase("mysql", in_crm, crm or shop),
        "vips": VIPS,
    }
    with thalweg.declare(sources) as db:
        return db.explain(sql)


def fetches(plan):
    """The estimated rows of each statement, by source."""
    rows = {}
    for step in plan.physical.root.walk():
        if isinstance(step.operator, Transfer) and step.engine == LOCAL:
            rows.setdefault(step.inputs[0].engine, []).append(round(step.rows))
    return rows


ORDER_WITH_PRICE = """
    SELECT total, price FROM orders o JOIN products p ON p.id = o.product WHERE o.id = 7"""


def test_a_small_table_is_fetched_whole_sooner_than_wait_for_keys():
    assert fetches(explain(ORDER_WITH_PRICE, NEAR)) == {"shop": [1], "crm": [1]}
    assert fetches(explain(ORDER_WITH_PRICE, FAR)) == {"shop": [1], "crm": [20_000]}


@pytest.mark.parametrize(("shop", "crm"), [(NEAR, FAR), (FAR, NEAR)])
def test_nothing_is_lost_by_waiting_if_either_source_is_near(shop, crm):
    assert fetches(explain(ORDER_WITH_PRICE, shop, crm)) == {"shop": [1], "crm": [1]}


def test_a_large_table_is_worth_a_second_round_trip():
    sql = "SELECT total, name FROM orders o JOIN customers c ON c.id = o.customer WHERE o.id = 7"
    plan = explain(sql, FAR)
    assert fetches(plan) == {"shop": [1], "crm": [1]}
    assert 2 * FAR.latency < plan.cost < 2.5 * FAR.latency


def test_a_short_recursion_in_a_far_source_fetches_its_table_once():
    sql = """
        WITH RECURSIVE team AS (
            SELECT 7::BIGINT AS id UNION ALL SELECT s.id FROM team JOIN staff s ON s.boss = team.id
        ) FROM team"""

    def has_rounds(link):
        steps = explain(sql, link).physical.root.walk()
        return any(isinstance(step.operator, Recursion) for step in steps)

    assert has_rounds(NEAR)
    assert not has_rounds(FAR)


def round_trips(sql, link):
    """How many the plan's cost counts, judged by what a little more latency adds."""
    slower = replace(link, latency=link.latency + 1e-5)
    return round((explain(sql, slower).cost - explain(sql, link).cost) / 1e-5)


def test_a_cutoff_costs_a_round_trip_where_it_is_looked_up():
    assert round_trips("FROM staff ORDER BY id DESC LIMIT 5", FAR) == 1
    assert round_trips("FROM staff ORDER BY hired DESC, id LIMIT 5", NEAR) == 2


def test_further_connections_start_late_so_only_large_work_is_shared():
    link = replace(FAR, workers=4)
    assert round_trips("SELECT total FROM orders WHERE customer IN (1, 2, 3)", link) == 1
    assert round_trips("SELECT total FROM orders", link) > 1


def test_each_batch_of_keys_costs_a_round_trip():
    sql = "SELECT perks, total FROM vips JOIN orders USING (customer)"
    assert round_trips(sql, FAR) == 1
    assert round_trips(sql, replace(FAR, max_shipped_values=4)) == 3


def test_two_totals_for_the_same_keys_come_in_one_statement():
    sql = """
        SELECT customer, spent, large FROM (SELECT customer FROM vips)
        JOIN (SELECT customer, sum(total) AS spent FROM orders GROUP BY 1) USING (customer)
        LEFT JOIN (SELECT customer, count(*) AS large FROM orders WHERE product < 9 GROUP BY 1)
            USING (customer)"""
    assert len(fetches(explain(sql, FAR))["shop"]) == 1
