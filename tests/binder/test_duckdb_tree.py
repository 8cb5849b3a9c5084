"""The shape of DuckDB's JSON, which the binder reads. Run it before allowing a newer DuckDB.

A new field may carry a new clause, which the binder would ignore and so give a wrong answer.
"""

import json
from pathlib import Path

import duckdb
import pytest

from thalweg.binder import parse
from thalweg.binder.parsing import deep_json
from thalweg.binder.parsing.serialization import NO_LOCATION, nodes_in, query_tree
from thalweg.binder.parsing.unparsing import expression_sql
from thalweg.errors import QueryError

QUERIES = [
    sql
    for path in sorted(Path(__file__).with_name("queries").glob("*.sql"))
    for sql in path.read_text(encoding="utf-8").splitlines()
]
EXPECTED = Path(__file__).with_name("duckdb_tree.txt")
CHOICES = {"aggregate_handling", "comparison_type", "end", "exclude_clause", "join_type", "kind"}
CHOICES |= {"limit_type", "materialized", "method", "nearest_order_type", "null_order", "ref_type"}
CHOICES |= {"setop_type", "show_type", "start", "subquery_type", "syntax_type", "with_ordinality"}


def test_each_kind_of_node_has_the_known_fields_and_choices(request):
    found = set()
    for tree in filter(None, map(query_tree, [*QUERIES, "SELECT $1"])):
        for node in nodes_in(tree):
            kind = node.get("class") or node.get("type")
            fields = " ".join(sorted(node.keys() - {"query_location", "query_location_length"}))
            found.add(f"{kind if isinstance(kind, str) else 'part'}: {fields}")
            if "class" in node:
                found.add(f"{kind}.type = {node['type']}")
            found.update(f"{field} = {node[field]}" for field in CHOICES & node.keys())
    actual = "".join(f"{line}\n" for line in sorted(found))
    if request.config.getoption("rewrite"):
        EXPECTED.write_text(actual, encoding="utf-8")
    assert actual == EXPECTED.read_text(encoding="utf-8")


def item(sql):
    return query_tree(f"SELECT {sql}")["select_list"][0]


@pytest.mark.parametrize(
    ("typed", "rewritten"),
    [
        ("CASE a WHEN 1 THEN 2 END", "CASE WHEN a = 1 THEN 2 ELSE NULL END"),
        ("a = ANY(b)", "a = ANY(SELECT unnest(b))"),
        ("a IN b", "contains(b, a)"),
        ("a[:2]", "a[list_value():2]"),
        ("INTERVAL (a) DAY", "to_days(CAST(trunc(CAST(a AS DOUBLE)) AS INTEGER))"),
        ("COLUMNS(lambda c: c)", "COLUMNS(list_filter(*, lambda c: c))"),
    ],
)
def test_what_the_parser_rewrites(typed, rewritten):
    assert expression_sql(item(typed)) == expression_sql(item(rewritten))


def test_a_location_counts_bytes_and_a_made_up_node_has_none():
    case = item("CASE 'é' WHEN 1 THEN 2 END")
    comparison = case["case_checks"][0]["when_expr"]
    assert comparison["query_location"] == NO_LOCATION
    assert comparison["right"]["query_location"] == len("SELECT CASE 'é' WHEN ".encode())


@pytest.mark.parametrize("sql", ["DROP TABLE t", "PIVOT t ON a", "PIVOT t ON a IN (SELECT 1)"])
def test_what_has_no_tree(sql):
    assert query_tree(sql) is None


def test_a_syntax_error_is_raised():
    with pytest.raises(QueryError, match='syntax error at or near "2"'):
        query_tree("SELECT 1 2")


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("FROM s.t AS u TABLESAMPLE 1%, t2: t", ["s.t", "t"]),
        (
            """SELECT 'é😀' FROM x: s /* . */ . "t""u", 'é.csv' f""",
            ['s /* . */ . "t""u"', "'é.csv'"],
        ),
        (
            "FROM native('a', ')') n(x), LATERAL native('b', '')",
            ["native('a', ')')", "native('b', '')"],
        ),
        ("FROM (DESCRIBE s.t), (SUMMARIZE 'a.csv'), (TABLE s.t)", ["s.t", "'a.csv'", "s.t"]),
        ("\u00a0FROM\u3000x:\u200bt\u00a0, (TABLE\u2003u\ufeff)\u00a0;\u00a0", ["t", "u"]),
        ("WITH unread AS (FROM a), t AS (TABLE t) TABLE t", ["t"]),
        ("FROM (PIVOT a ON x, y IN (FROM bb)), ccc", ["a", "bb", "ccc"]),
        ("SELECT CASE (FROM a) WHEN 1 THEN 1 WHEN 2 THEN 2 END", ["a"]),
    ],
)
def test_a_reference_spans_just_the_name(sql, names):
    (statement,) = parse(sql)
    assert [statement.text[each.start : each.end] for each in statement.references] == names


def test_json_of_any_depth():
    inner = r'{"a":[1,-2.5,true,null,"\"]}\\","\u00e9"],"":{},"b":[]}'
    value = deep_json.loads('{"k":[' * 3_000 + inner + "]}" * 3_000)
    for _ in range(3_000):
        (value,) = value["k"]
    assert value == json.loads(inner)


@pytest.mark.parametrize(
    "sql",
    [
        "a" + " + a" * 900,
        "f(x := " * 200 + "a" + ")" * 200,
        "(" + "FROM (" * 150 + "FROM t" + ")" * 151,
        "(FROM t" + " JOIN t USING (a)" * 250 + ")",
        "(FROM t" + ", t" * 250 + ")",
        "(" + " EXCEPT ".join(["FROM t"] * 200) + ")",
    ],
    ids=["sum", "calls", "subqueries", "joins", "commas", "except"],
)
def test_a_deep_tree_is_written_as_duckdb_names_it(sql):
    assert expression_sql(item(sql)) == duckdb.SQLExpression(sql).get_name()
