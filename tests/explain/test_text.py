import json
import re

import pytest

from thalweg.explain.labels import duration
from thalweg.explain.sql_layout import laid_out


def test_a_statement_has_a_clause_to_a_line():
    sql = (
        "SELECT t0.a AS c0 FROM (SELECT a, b FROM t WHERE a IS DISTINCT FROM b GROUP BY a, b) AS t0"
        " LEFT JOIN u ON (t0.a = u.a) WHERE (u.first_column > 1) AND (u.second_column > 2)"
    )
    assert laid_out(sql, 40).splitlines() == [
        "SELECT t0.a AS c0",
        "FROM (",
        "  SELECT a, b",
        "  FROM t",
        "  WHERE a IS DISTINCT FROM b",
        "  GROUP BY a, b",
        ") AS t0",
        "LEFT JOIN u ON (t0.a = u.a)",
        "WHERE (u.first_column > 1)",
        "  AND (u.second_column > 2)",
    ]


@pytest.mark.parametrize("quoted", ["'a, b FROM ) ''c'' AND  d'", '"x ( WHERE y"', "`p, q JOIN r`"])
def test_quoted_text_is_never_broken(quoted):
    assert laid_out(f"SELECT {quoted}, f({quoted}) FROM t", 10).count(quoted) == 2


def test_only_spaces_change_however_deep_the_statement():
    sql = f"SELECT {'f(a, ' * 2_000}1{')' * 2_000} FROM t"
    assert re.sub(r"\s", "", laid_out(sql)) == sql.replace(" ", "")


def test_a_column_is_qualified_only_where_its_name_repeats(declared):
    shape = declared.explain("SELECT a.region FROM stores a JOIN stores b ON a.id < b.id").shape()
    assert re.search(r"stores#\d\.id < stores#\d\.id", shape)
    assert "region = 'x'" in declared.explain("FROM stores WHERE region = 'x'").shape()


def test_durations():
    shown = [duration(seconds) for seconds in (0, 0.00042, 0.0123, 0.9996, 1234.5)]
    assert shown == ["0.00 ms", "0.42 ms", "12.3 ms", "1.00 s", "1,234.50 s"]


def test_a_shared_query_may_have_a_fragments_name(declared):
    sql = "WITH result AS MATERIALIZED (FROM stores) FROM result a JOIN result b USING (id)"
    plan = declared.explain(sql)
    assert [f["name"] for f in json.loads(plan.to_json())["fragments"]] == ["result", "result'"]
    assert plan.to_html().count('class="box') == 2
