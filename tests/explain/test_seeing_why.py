import pyarrow as pa
import pytest

import thalweg

JOIN = "SELECT status, count(*) FROM orders JOIN vips USING (customer) GROUP BY 1"
BY_KEYS = "SELECT perks, total FROM orders JOIN vips USING (customer_id)"
COUNTS = [("status 0", 120), ("status 1", 120), ("status 2", 80), ("status 3", 80)]


def engines_of(plan, operator):
    return {node.engine for node in plan.root.walk() if operator in node.operator.lower()}


def test_the_memo_shows_traits_marks_and_winners(declared):
    plan = declared.explain("SELECT id FROM orders WHERE note = 'a\"b'")
    for picture in (plan.memo_text(), plan.memo_graphviz()):
        assert "[shop] " in picture
        assert "delivered" in picture
        assert "winner Transfer [G0] in duckdb <- Scan shop.orders where note = 'a" in picture
    assert plan.memo_graphviz().startswith("digraph")
    assert "'a\\\"b'" in plan.memo_graphviz()


def test_a_trace_is_kept_only_on_request(declared):
    trace = declared.explain(BY_KEYS, trace=True).trace
    assert trace.rules["reduce_by_keys"].firings > 0
    assert "GroupOptimization" in str(trace)
    assert "reduce_by_keys" in trace.summary()
    with pytest.raises(thalweg.QueryError, match="trace=True"):
        print(declared.explain(BY_KEYS).trace)


def test_alternatives_differ_and_all_give_the_answer(shop):
    plan = shop.explain(JOIN)
    plans = plan.alternatives(4)
    assert plans[0].shape() == plan.shape()
    assert len({each.shape() for each in plans}) == 4
    assert [each.cost for each in plans] == pytest.approx(sorted(each.cost for each in plans))
    results = [each.run() for each in plans]
    assert all(sorted(result.fetchall()) == COUNTS for result in results)
    assert len({result.stats.rows_moved for result in results}) > 1


def test_a_plan_is_not_run_on_a_table_that_replaced_its_own(shop):
    plan = shop.explain(JOIN)
    shop.attach("vips", pa.table({"customer": ["1"]}))
    with pytest.raises(thalweg.Error, match="has changed"):
        plan.run()


@pytest.mark.parametrize(
    ("sql", "function", "explanation"),
    [
        ("FROM orders WHERE 1 + jaccard(note, 'x') > 2", "jaccard", "jaccard on VARCHAR is not"),
        ("SELECT median(total) FROM orders", "median", "median on DECIMAL(12,2) is not"),
        ("SELECT status FROM orders GROUP BY ROLLUP (1)", None, "this kind of aggregate is not"),
    ],
)
def test_what_is_not_on_the_allow_list_is_named(declared, sql, function, explanation):
    reason = declared.explain(sql).why_local()[-1]
    assert (reason.cause, reason.source, reason.function) == ("not allowed", "shop", function)
    assert explanation in str(reason)


def test_what_is_dearer_has_both_costs(declared):
    sql = "SELECT a.id, b.id FROM orders a, orders b WHERE a.customer_id < 9 AND a.day < b.day"
    plan = declared.explain(sql)
    [reason] = plan.why_local()
    assert reason.cause == "dearer"
    assert reason.local_cost == plan.cost
    assert reason.source_cost == pytest.approx(declared.explain(sql, pin="shop").cost)
    assert reason.source_cost > reason.local_cost


@pytest.mark.parametrize(
    ("sql", "obstacle"),
    [
        (BY_KEYS, "perks, of type VARCHAR[], cannot be shipped"),
        ("SELECT page, total FROM orders JOIN visits USING (customer_id)", "too large to ship"),
    ],
)
def test_what_cannot_be_shipped_is_named(declared, sql, obstacle):
    [reason] = declared.explain(sql).why_local()
    assert reason.cause == "not shippable"
    assert obstacle in reason.explanation


@pytest.mark.parametrize("hints", [{"pin": "duckdb"}, {"pushdown": "none"}])
def test_a_users_choice_is_given_as_the_reason(declared, hints):
    sql = "SELECT status, count(*) FROM orders GROUP BY 1"
    assert declared.explain(sql).why_local() == []
    assert [reason.cause for reason in declared.explain(sql, **hints).why_local()] == ["chosen"]


def test_a_rule_is_switched_off_for_one_query(declared):
    assert "keys of" not in declared.explain(BY_KEYS, disabled_rules=["reduce_by_keys"]).shape()
    assert "keys of" in declared.explain(BY_KEYS).shape()


@pytest.mark.parametrize(
    ("pin", "joined_in", "grouped_in"),
    [
        ("shop", "shop", "shop"),
        ("DuckDB", "duckdb", "duckdb"),
        ({"join": "shop", "aggregate": "duckdb"}, "shop", "duckdb"),
    ],
)
def test_work_is_pinned(shop, pin, joined_in, grouped_in):
    plan = shop.explain(JOIN, pin=pin)
    assert (engines_of(plan, "join"), engines_of(plan, "aggregate")) == ({joined_in}, {grouped_in})
    assert plan.cost < 10
    result = shop.sql(JOIN, pin=pin)
    assert sorted(result.fetchall()) == COUNTS
    assert any(t.movement == "ship" for t in result.stats.transfers) == (joined_in == "shop")


def test_a_pin_never_overrides_the_allow_list(declared):
    plan = declared.explain("SELECT median(total) FROM orders", pin="shop")
    assert engines_of(plan, "aggregate") == {"duckdb"}


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"pin": "shp"}, "cannot be pinned to shp"),
        ({"pin": {"scan": "shop"}}, "aggregate, filter"),
        ({"disabled_rules": ["reduce"]}, "no rule is named reduce; there are .*reduce_by_keys"),
        ({"disabled_rules": 5}, "disabled_rules must be a list"),
        ({"pushdown": "all"}, "pushdown must be"),
        ({"speed": 11}, "no hint named speed"),
    ],
)
def test_a_bad_hint_is_named(declared, hints, message):
    with pytest.raises(thalweg.QueryError, match=message):
        declared.explain(BY_KEYS, **hints)
