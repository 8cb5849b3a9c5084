"""Control characters in values and names are shown as text."""

import logging
import traceback

import pytest

import thalweg

ODD = "\x1b[2J\x07\x9b\u202e\r"
SPELLED = r"\x1b[2J\x07\x9b\u202e\r"
SOURCE = f"shop{ODD}"


def assert_spelled(text):
    assert SPELLED in text
    assert not set(text) & set("\x1b\x07\x9b\u202e\r")


@pytest.fixture
def db(connect, sqlite):
    sqlite.execute(f"CREATE TABLE t (id INT, \"a{ODD}\" TEXT); INSERT INTO t VALUES (1, '{ODD}')")
    return connect({SOURCE: sqlite})


@pytest.mark.parametrize(
    "sql",
    [f'SELECT "a{ODD}"::INT FROM t', f'FROM "absent{ODD}"', f'SELECT "b{ODD}" FROM t'],
)
def test_errors_and_their_tracebacks(db, sql):
    with pytest.raises(thalweg.Error) as raised:
        db.sql(sql).fetchall()
    printed = "".join(traceback.format_exception(raised.value))
    assert r"\x1b[2J" in str(raised.value)
    assert not set(printed) & set("\x1b\x07\x9b\u202e\r")


def test_marks_stay_under_their_word(db):
    with pytest.raises(thalweg.QueryError) as raised:
        db.sql("SELECT '\x1b\x9b\u202e', absent, '\x07' FROM t")
    *_, excerpt, marks = str(raised.value).split("\n")
    assert excerpt[marks.index("^") : len(marks)] == "absent"


def test_every_text_of_a_plan(db):
    sql = f"SELECT * FROM t WHERE \"a{ODD}\" <> '{ODD}' AND md5(\"a{ODD}\") > '{ODD}'"
    plan = db.explain(sql, trace=True)
    reasons = "\n".join(map(str, plan.why_local()))
    for text in (str(plan), plan.shape(), reasons, plan.memo_text(), str(plan.trace)):
        assert_spelled(text)
    assert "\x1b" not in plan.memo_graphviz() + plan.to_json()


def test_the_log_and_a_table_but_not_the_rows(db, caplog):
    with caplog.at_level(logging.DEBUG, "thalweg"):
        assert db.sql(f"FROM t WHERE \"a{ODD}\" = '{ODD}'").fetchall() == [(1, ODD)]
    assert_spelled("\n".join(caplog.messages))
    assert_spelled(str(db.sql("FROM t")))
