"""Large input takes shorter ways, which give what the usual ones give."""

from datetime import datetime
from uuid import UUID

import duckdb
import pytest

from thalweg.binder import parse
from thalweg.binder.limits import LONG_SQL
from thalweg.binder.parsing.tokens import duckdb_tokens
from thalweg.binder.scalars.oracle import Oracle
from thalweg.errors import QueryError

NUMBERS = ", ".join(map(str, range(3_000)))
PADDING = f"/*{' ' * LONG_SQL}*/"


@pytest.fixture
def described(monkeypatch):
    """The SQL that DuckDB is asked to check."""
    asked, describe = [], Oracle.describe

    def noting(oracle, sql, *args, **options):
        asked.append(sql)
        return describe(oracle, sql, *args, **options)

    monkeypatch.setattr(Oracle, "describe", noting)
    return asked


@pytest.mark.parametrize("size", range(1, 40))
def test_tokens_do_not_depend_on_where_a_piece_ends(size):
    sql = (
        "SELECT 1e+5, .5, 1.e3, 'é;''😀', e'a\\'b', $tag$ x, 'y $tag$, $1, $name, \"a \"\" b\","
        " /* a, /* b, */ c */ x->>'k', a<=>b, t.select, 'one'\n'two', x::int -- rest, of line\n;"
    ) * 3
    assert list(duckdb_tokens(sql.encode(), size)) == duckdb.tokenize(sql)


@pytest.mark.parametrize("table", ["w", "w, range(1)"])
def test_duckdb_is_not_given_a_whole_list_to_check(bound, described, table):
    bound(f"FROM {table} WHERE a IN ({NUMBERS}, {NUMBERS}, {NUMBERS}, NULL, 1.5,)")
    assert max(map(len, described)) < 100


@pytest.mark.parametrize("item", ["#", "-#", "#.50", "-0.0", "#000000000", "'it''s é, #'"])
def test_a_long_list_has_the_values_that_duckdbs_parser_finds(item):
    items = ", ".join(item.replace("#", str(n)) for n in range(2_000))
    shortened, whole = (parse(f"FROM w WHERE 'é' IN ({gap}{items})")[0] for gap in ("", "/**/"))
    assert (len(shortened.surplus), len(whole.surplus)) == (1, 0)
    assert shortened.tree.where.node == whole.tree.where.node
    assert shortened.tree.where.sql().replace(" ", "") == whole.tree.where.sql().replace(" ", "")


@pytest.mark.parametrize("quotes", ["'{}'", "$${}$$"])
def test_what_looks_like_a_list_inside_a_string_is_left_alone(quotes):
    text = f"a IN ({NUMBERS})"
    (statement,) = parse(f"SELECT {quotes.format(text)}")
    assert (statement.tree.items[0].expression.node.value, statement.surplus) == (text, ())


def test_the_end_of_a_long_list_is_still_checked(bound):
    with pytest.raises(QueryError, match="nope"):
        bound(f"FROM w WHERE a IN ({NUMBERS}, nope, 1)")


def test_a_column_is_named_after_its_whole_list(bound, local):
    sql = f"SELECT a IN ({NUMBERS}) FROM w"
    assert list(bound(sql).names) == local.cursor().sql(sql).columns


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SELECT {} NULL, a, a, [NULL], 'x' COLLATE nocase, (SELECT 1 FROM w) FROM w", None),
        ("(FROM w) {} UNION ALL FROM w", None),
        ("VALUES {} (1, 'a')", None),
        ("DESCRIBE {} w", None),
        ("SUMMARIZE {} w", None),
        ("PIVOT w {} ON a IN (1, 2)", None),
        ("SELECT {} $1, $2, $3, a + $1 FROM w", [1, "x", [1.5]]),
        ("SELECT {} $n, $m FROM w", {"n": None, "m": 2**40}),
    ],
)
def test_long_text_has_the_same_heading(bound, sql, parameters):
    short, long = (bound(sql.format(padding), parameters) for padding in ("", PADDING))
    assert long.names == short.names
    assert [column.type for column in long.columns] == [column.type for column in short.columns]


def test_long_text_has_duckdbs_errors(bound):
    with pytest.raises(QueryError, match='"nope" not found'):
        bound(f"SELECT {PADDING} nope FROM w")
    with pytest.raises(QueryError, match='syntax error at or near "WHERE", in line 2'):
        parse(f"SELECT {PADDING} a\nFROM w WHERE WHERE")
    assert parse(f"INSERT {PADDING} INTO w VALUES (1)")[0].kind == "other"


@pytest.mark.parametrize("value", [0.1, -0.0, 1e308, datetime(2024, 1, 2, 3, 4, 5, 6), UUID(int=7)])
def test_a_list_parameter_is_typed_without_a_query_for_each_item(bound, local, monkeypatch, value):
    asked, rows = [], Oracle.rows
    monkeypatch.setattr(Oracle, "rows", lambda *args: asked.append(args) or rows(*args))
    query = bound("SELECT $1 FROM w", [[value] * 500])
    [(_, items)] = query.relation.assignments
    [(name, same)] = local.cursor().execute("SELECT typeof($1), $1", [value]).fetchall()
    assert {(item.type.name, repr(item.value)) for item in items.args} == {(name, repr(same))}
    assert len(asked) < 5
