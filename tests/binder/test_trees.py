"""The shapes and flags that the optimizer relies on."""

from datetime import date
from decimal import Decimal

import pytest

from thalweg.algebra import types
from thalweg.algebra.relations import Aggregate, Limit, Read, Scan, Sort, walk
from thalweg.algebra.scalars import AggregateCall, Interval, Literal


def operators(query, kind):
    return [operator for operator in walk(query.relation) if isinstance(operator, kind)]


@pytest.fixture
def scalar(bound):
    def scalar(expression, parameters=None):
        return bound(f"SELECT {expression} FROM t", parameters).relation.assignments[0][1]

    return scalar


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("dt < '1995-01-01'", date(1995, 1, 1)),
        ("dt <= DATE '1998-12-01' - INTERVAL 90 DAY", date(1998, 9, 2)),
        ("d < 24", Decimal("24.00")),
        ("d IN (1, 0.06 - 0.01)", Decimal("0.05")),
        ("f = 0.1", 0.10000000149011612),
        ("a = '7'", 7),
        ("a = ANY([3, 4])", 4),
    ],
)
def test_a_literal_takes_the_type_of_its_column(scalar, condition, value):
    column, *_, literal = scalar(condition).args
    assert literal == Literal(value, column.type)


@pytest.mark.parametrize("condition", ["a < 1.5", "d = 1.251", "dt < TIMESTAMP '2020-01-01 01:00'"])
def test_a_literal_that_would_change_keeps_its_type(scalar, condition):
    column, literal = scalar(condition).args
    assert literal.type is not column.type


def test_constants_are_folded(scalar):
    assert scalar("INTERVAL '1' YEAR + INTERVAL 2 HOURS").value == Interval(12, 0, 7_200_000_000)
    assert scalar("upper($name) || 'b'", {"name": "a"}) == Literal("Ab", types.VARCHAR)
    assert scalar("now() = current_timestamp AND now()::DATE = today()").value is True
    assert not scalar("'x'").bare


@pytest.mark.parametrize(
    ("expression", "fallible"),
    [
        *((e, False) for e in ("a + b * d / 2", "a % 2", "a::BIGINT", "TRY_CAST(s AS INT)")),
        *((e, False) for e in ("s LIKE 'a%'", "year(dt)", "s ~ 'a+'", "coalesce(a, d, 0)")),
        *((e, True) for e in ("a // b", "a % 0", "s::INT", "a::TINYINT", "s = a", "s ~ s")),
        ("CASE WHEN a > 5 THEN 1 // 0 END", True),
    ],
)
def test_fallible(scalar, expression, fallible):
    assert scalar(expression).fallible is fallible


@pytest.mark.parametrize(
    "expression", ["random()", "random() BETWEEN 0 AND 1", "[x + random() FOR x IN [1]]"]
)
def test_a_volatile_call_is_neither_folded_nor_copied(scalar, expression):
    bound = scalar(expression)
    assert bound.volatile
    assert repr(bound).count("random") == 1


def test_functions_go_by_one_name(scalar):
    assert scalar("substr(s, 1, 2)").name == scalar("substring(s FROM 1 FOR 2)").name == "substring"
    assert scalar("extract(YEAR FROM dt)").name == scalar("date_part('year', dt)").name == "year"
    assert scalar("position('a' IN s)").name == scalar("instr(s, 'a')").name == "strpos"


def test_collated_text_is_not_reasoned_about(scalar):
    assert scalar("upper(s COLLATE NOCASE)").type.family is types.Family.OTHER


def test_a_top_n_scans_only_the_columns_that_it_names(bound):
    sort = bound("SELECT a FROM t ORDER BY b LIMIT 3").relation
    assert [type(operator) for operator in walk(sort)] == [Sort, Limit, Scan]
    assert [column.name for column in sort.input.input.columns] == ["a", "b"]


def test_filter_becomes_a_case(bound):
    (aggregate,) = operators(bound("SELECT sum(a) FILTER (b > 1) FROM t"), Aggregate)
    ((_, call),) = aggregate.aggregates
    assert (type(call), call.args[0].name) == (AggregateCall, "case")


@pytest.mark.parametrize(
    ("definition", "reads"),
    [
        ("(SELECT a FROM t)", 0),
        ("MATERIALIZED (SELECT a FROM t)", 2),
        ("(SELECT max(a) AS a FROM t)", 2),
        ("NOT MATERIALIZED (SELECT max(a) AS a FROM t)", 0),
        ("(SELECT random() AS a)", 2),
    ],
)
def test_a_cte_read_twice_is_shared_if_costly(bound, definition, reads):
    assert len(operators(bound(f"WITH x AS {definition} FROM x, x AS y"), Read)) == reads
