"""PREPARE, EXECUTE and DEALLOCATE."""

import duckdb
import pytest

from thalweg import QueryError


def test_a_prepared_query_reuses_its_plan(db):
    db.sql("PREPARE by_id AS SELECT note FROM orders WHERE id = ?")
    assert db.sql("EXECUTE by_id(1)").fetchall() == [("note 1",)]
    result = db.sql("EXECUTE BY_ID(2)")
    assert result.fetchall() == [("note 2",)]
    assert result.stats.reused_plan
    assert "id = 3" in db.sql("EXPLAIN EXECUTE by_id(3)").fetchall()[0][1]


@pytest.mark.parametrize(
    "argument",
    [
        *("-1", "3000000000", "1 + 1", "1::BIGINT", "1.50", "1e3", "NULL", "true", "'it''s'"),
        *("DATE '2024-02-29'", "TIMESTAMPTZ '2024-02-29 10:00:00+02'", "INTERVAL 3 DAY"),
        *("[1, 2]", "['a, b', NULL]", "{'a': 1, 'b': 'x'}", "'\\x00'::BLOB", "upper('a')"),
    ],
)
@pytest.mark.parametrize("source", ["", "FROM shop.orders WHERE id = 1"])
def test_arguments_keep_their_types(db, argument, source):
    prepare, execute = "PREPARE q AS SELECT typeof($1), $1::VARCHAR", f"EXECUTE q({argument})"
    with duckdb.connect() as oracle:
        expected = oracle.sql(f"SET TimeZone = 'UTC'; {prepare}; {execute}").fetchall()
    assert db.sql(f"{prepare} {source}; {execute}").fetchall() == expected


def test_named_arguments(db):
    db.sql("PREPARE q AS SELECT count(*) FROM shop.orders WHERE id BETWEEN $low AND $high")
    assert db.sql("EXECUTE q(HIGH := 7, low => 5)").fetchall() == [(3,)]


def test_a_prepared_write(db):
    db.sql("CREATE TABLE t (note VARCHAR)")
    db.sql("PREPARE add AS INSERT INTO t SELECT note FROM shop.orders WHERE id <= ?")
    assert [db.sql(f"EXECUTE add({n})").rows_written for n in (1, 2)] == [1, 2]
    assert db.sql("SELECT count(*) FROM t").fetchall() == [(3,)]


@pytest.mark.parametrize("marks", [("?", "?", "?"), ("$1", "$2", "$3"), ("?1", "?2", "?3")])
def test_an_upsert_takes_parameters_after_its_query(db, marks):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, note VARCHAR); INSERT INTO t VALUES (1, 'old')")
    upsert = (
        "INSERT INTO t SELECT id, {} FROM shop.orders WHERE id <= {}"
        " ON CONFLICT DO UPDATE SET note = {}"
    ).format(*marks)
    db.sql(f"PREPARE upsert AS {upsert}; EXECUTE upsert('new', 2, 'seen')")
    assert db.sql("FROM t ORDER BY id").fetchall() == [(1, "seen"), (2, "new")]
    with pytest.raises(QueryError, match="Too many parameters"):
        db.sql(upsert, ["new", 2, "seen", "spare"])


def test_a_name_belongs_to_one_session_until_it_is_deallocated(db):
    db.sql("PREPARE q AS SELECT 1; BEGIN; PREPARE q AS SELECT 2; ROLLBACK")
    assert db.sql("EXECUTE q").fetchall() == [(2,)]
    with db.session() as other, pytest.raises(QueryError, match="no prepared statement named q"):
        other.sql("EXECUTE q")
    db.sql("DEALLOCATE PREPARE q; DEALLOCATE q")
    with pytest.raises(QueryError, match="no prepared statement named q"):
        db.sql("EXECUTE q")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("PREPARE p AS FROM shop.nothing", "no table named"),
        ("PREPARE p AS SELECT nothing FROM orders WHERE id = ?", "nothing"),
        ("PREPARE p AS CREATE TABLE t (a INT)", "not a preparable"),
        ("EXECUTE q", "parameter"),
        ("EXECUTE q(1, 2)", "mismatch"),
        ("EXECUTE q(1, a := 2)", "named"),
        ("EXECUTE q(id)", "constant|scalar"),
        ("EXECUTE q((SELECT 1))", "constant|scalar"),
        ("EXECUTE q(?)", "constant"),
        ("EXECUTE q(unnest([1, 2]))", "constant"),
        ("EXECUTE q(count(*))", "EXECUTE cannot contain aggregates"),
        ("PREPARE p AS SELECT 1 frm orders", 'near "orders"'),
        ("PREPARE p AS FROM read_csv('s3://me:secret@b/f') x y", r"'s3://\*\*\*'\) x y"),
    ],
)
def test_errors(db, sql, message):
    db.sql("PREPARE q AS SELECT note FROM shop.orders WHERE id = ?; EXECUTE q(1)")
    with pytest.raises(QueryError, match=message):
        db.sql(sql)
