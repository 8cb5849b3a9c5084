"""No pair of rows that passes a comparison lies outside the range that it is solved into."""

import duckdb
import pytest

import thalweg
from thalweg import DeclaredDatabase, DeclaredTable
from thalweg.algebra.relations import Scan
from thalweg.algebra.runtime_filters import RangeFilter
from thalweg.algebra.scalars import Column
from thalweg.binder.scalars.templates import spell

# In each, the clocks go forward and back soon after these times. Apia also skips a day.
ZONES = {
    "UTC": ["2024-01-30", "2024-02-27", "1969-12-30"],
    "America/New_York": ["2024-03-08", "2024-11-01"],
    "America/Sao_Paulo": ["2017-10-13", "2018-02-16"],
    "Australia/Lord_Howe": ["2024-04-05", "2024-10-04"],
    "Pacific/Apia": ["2011-12-28"],
}
TIMES = {"ts": "TIMESTAMP", "tz": "TIMESTAMPTZ", "d": "DATE"}
NUMBERS = {"i": "BIGINT", "n": "DECIMAL(18,2)", "f": "DOUBLE", "r": "FLOAT"}
EDGES = ["0", "-0.0", "1", "-1", "2", "5", "-5", "0.1", "0.3", "2.5", "4.99", "5.01", "1e-320"]
EDGES += [f"{base + step}" for base in (2**24, 2**53, -(2**53), 2**61) for step in range(-3, 4)]
EDGES += ["1e30", "inf", "-inf", "nan"]

OF_TIMES = [
    *("{0} > {1}", "{0} < {1}", "{0} >= {1} AND {0} <= {1}", "{0}::DATE = {1}", "{0}::DATE < {1}"),
    *(f"date_trunc('{unit}', {{0}}) = date_trunc('{unit}', {{1}})" for unit in ("hour", "month")),
    *("date_trunc('day', {0}) <= {1}", "{0}::TIMESTAMP <= {1}", "{0}::TIMESTAMPTZ >= {1}"),
    *(
        f"{{1}} BETWEEN {{0}} - INTERVAL '{span}' AND {{0}} + INTERVAL '{span}'"
        for span in ("90 minutes", "1 day", "1 month", "1 day 2 hours")
    ),
    *(f"abs(date_diff('{unit}', {{0}}, {{1}})) <= 1" for unit in ("hour", "day")),
    "{0} - {1}::TIMESTAMP BETWEEN INTERVAL 1 HOUR AND INTERVAL 26 HOUR",
    "{1}::TIMESTAMPTZ - {0} BETWEEN INTERVAL 0 HOUR AND INTERVAL 11 HOUR",
    *("abs(epoch({0}) - epoch({1})) / 60 <= 30", "year({0}) <= year({1})"),
    *(f"time_bucket(INTERVAL '{span}', {{0}}) <= {{1}}" for span in ("2 hours", "2 days")),
    "strftime({0}, '%Y-%m-%d') = strftime({1}, '%Y-%m-%d')",
]
OF_NUMBERS = [
    *("{0} > {1}", "{0} < {1}", "abs({0} - {1}) < 5", "abs({1} - {0}) <= 0.2", "{1} - {0} >= 1"),
    *("{1} - {0} <= 1", "{0} + 0.1 <= {1}", "-{0} < {1}", "{0} / 3 >= {1}", "{0} * 0.5 <= {1}"),
    *("{0}::DOUBLE <= {1}", "{0} - {1} = 2"),
]


def planned_range(types, condition, zone):
    """The SQL of the operand and its bounds, if the plan sends ranges."""
    own = DeclaredTable(
        10**9, {f"t_{c}": t for c, t in types.items()}, indexes=["t_" + c for c in types]
    )
    other = DeclaredTable(2, {f"w_{c}": t for c, t in types.items()} | {"kept": "INTEGER[]"})
    sources = {"s": DeclaredDatabase("postgres", {"t": own}), "w": other}
    with thalweg.declare(sources, time_zone=zone) as db:
        plan = db.explain(f"FROM s.t JOIN w ON {condition}").physical
    scans = [step.operator for step in plan.root.walk() if isinstance(step.operator, Scan)]
    for filter in [p for scan in scans for p in scan.predicates if isinstance(p, RangeFilter)]:
        [span] = filter.key_set.keys
        parts = filter.args[0], span.low, span.high
        return [spell(part, lambda s: s.name if isinstance(s, Column) else None) for part in parts]
    return None


def assert_sound(oracle, types, form, zone="UTC"):
    checked = 0
    for condition in [form.format(f"t_{own}", f"w_{other}") for own in types for other in types]:
        if found := planned_range(types, condition, zone):
            operand, low, high = found
            if operand in ("t_f", "t_r"):  # such bounds are left open
                low, high = (f"CASE WHEN isfinite({b}) THEN {b} END" for b in (low, high))
            lost = oracle.sql(
                f"SELECT {operand}::VARCHAR, low::VARCHAR, high::VARCHAR"
                f" FROM t, (SELECT *, {low} AS low, {high} AS high FROM w)"
                f" WHERE CASE WHEN {operand} < low OR {operand} > high THEN try({condition}) END"
                " LIMIT 1"
            )
            assert not lost.fetchall(), condition
            checked += 1
    assert checked


def filled(types, values, zone="UTC"):
    oracle = duckdb.connect()
    oracle.execute(f"SET TimeZone = '{zone}'")
    for table in "tw":
        columns = ", ".join(f"TRY_CAST(v AS {type}) AS {table}_{c}" for c, type in types.items())
        oracle.execute(f"CREATE TABLE {table} AS SELECT {columns} FROM ({values[table]}) r(v)")
    return oracle


@pytest.mark.parametrize("form", OF_TIMES)
@pytest.mark.parametrize("zone", ZONES)
def test_times(zone, form):
    def instants(minutes):
        starts = f"unnest({ZONES[zone]}::TIMESTAMPTZ[]) s(start)"
        steps = f"range(0, {4 * 24 * 60}, {minutes}) m(m)"
        return f"SELECT start + to_minutes(m) FROM {starts}, {steps} UNION ALL SELECT NULL"

    oracle = filled(TIMES, {"t": instants(30), "w": instants(150)}, zone)
    assert_sound(oracle, TIMES, form, zone)


@pytest.mark.parametrize("form", OF_NUMBERS)
def test_numbers(form):
    assert_sound(filled(NUMBERS, dict.fromkeys("tw", f"SELECT unnest({EDGES})")), NUMBERS, form)
