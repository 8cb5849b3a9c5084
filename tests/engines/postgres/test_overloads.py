"""Users may define functions and operators under the names of PostgreSQL's own."""

import pytest

OVERLOADS = """
CREATE DOMAIN code AS text; CREATE DOMAIN amount AS int4;
CREATE TABLE t (s varchar(20), r varchar(20), c code, d code, n amount, i int4);
INSERT INTO t VALUES ('ninechars', 'NINECHARS', 'a', 'A', 5, 1), ('x', 'x', 'b', 'b', 6, 2);
CREATE FUNCTION length(varchar) RETURNS int4 LANGUAGE sql AS 'SELECT 0';
CREATE FUNCTION strpos(varchar, text) RETURNS int4 LANGUAGE sql AS 'SELECT 0';
CREATE FUNCTION unnest(int4[]) RETURNS SETOF int4 LANGUAGE sql AS 'SELECT 0';
CREATE FUNCTION lower(name) RETURNS text LANGUAGE sql AS 'SELECT NULL';
CREATE FUNCTION json_build_array(int4, bool, int4, bool, bool, bool) RETURNS json
    LANGUAGE sql AS 'SELECT NULL::json';
CREATE FUNCTION zero(int8, int4) RETURNS int8 LANGUAGE sql AS 'SELECT 0::int8';
CREATE AGGREGATE count(int4) (sfunc = zero, stype = int8);
CREATE FUNCTION same(varchar, varchar) RETURNS bool LANGUAGE sql AS 'SELECT true';
CREATE FUNCTION same(code, code) RETURNS bool LANGUAGE sql AS 'SELECT true';
CREATE FUNCTION same(amount, int4) RETURNS bool LANGUAGE sql AS 'SELECT true';
CREATE FUNCTION same(int4, int4) RETURNS bool LANGUAGE sql AS 'SELECT true';
CREATE OPERATOR = (function = same, leftarg = varchar, rightarg = varchar);
CREATE OPERATOR = (function = same, leftarg = code, rightarg = code);
CREATE OPERATOR > (function = same, leftarg = amount, rightarg = int4);
CREATE OPERATOR < (function = same, leftarg = int4, rightarg = int4);
"""


@pytest.mark.parametrize("path", ["public", "public, pg_catalog"])
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT max(length(s)) FROM src.t", 9),
        ("SELECT count(*) FROM src.t WHERE length(s) = 9", 1),
        ("SELECT count(*) FROM src.t WHERE strpos(s, 'char') = 5", 1),
        ("SELECT count(i) FROM src.t", 2),
        ("SELECT count(*) FROM src.T WHERE s = r", 1),
        ("SELECT count(*) FROM src.t WHERE c = d", 1),
        ("SELECT count(*) FROM src.t WHERE n > 5", 1),
        ("SELECT count(*) FROM src.t WHERE i < 2", 1),
        ("SELECT count(*) FROM src.t JOIN (VALUES (1, 5), (2, 6)) AS v(i, n) USING (i, n)", 2),
        ("FROM native('src', 'SELECT max(length(s)) FROM t')", 0),  # which means the user's
    ],
)
def test_our_sql_means_the_built_in_one(postgres, connect, sql, expected, path):
    postgres.execute(OVERLOADS)
    result = connect(postgres.url, settings={"search_path": path}).sql(sql)
    assert result.fetchall() == [(expected,)]
    assert result.stats.transfers[-1].rows <= 2


def test_text_that_looks_like_a_call_stays_as_it_is(postgres, connect):
    postgres.execute(
        """CREATE TABLE "f(x)" ("g(y)" text); INSERT INTO "f(x)" VALUES ('it''s h(z)')"""
    )
    db = connect(postgres.url)
    assert db.sql("""FROM src."f(x)" WHERE "g(y)" = 'it''s h(z)'""").fetchall() == [("it's h(z)",)]
    native = "SELECT $$it's h(z)$$ -- don't"
    assert db.sql(f"FROM native('src', $q${native}$q$)").fetchall() == [("it's h(z)",)]
