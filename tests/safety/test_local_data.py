"""Files named in SQL, and local tables beside a database."""

import duckdb
import pyarrow as pa
import pytest

import thalweg

SAVED = "Price list 2024\n\nid;price\n007;1,5\n010;2,25\n"
CLEAN = [("007", 1.5), ("010", 2.25)]


@pytest.fixture
def db(sqlite, connect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prices.csv").write_text(SAVED, encoding="utf-16")
    sqlite.load("t", pa.table({"s": ["007", "Ann", "bob", *map(str, range(20_000))]}), indexes="s")
    return connect({"db": sqlite})


@pytest.mark.parametrize(
    "sql",
    [
        "FROM 'prices.csv'",
        "SELECT prices.id, price FROM 'prices.csv'",
        "SELECT prices.id, price FROM prices.csv",
        "SELECT p.* FROM '*.csv' AS p",
        "SELECT prices.id, price FROM 'prices.csv' LEFT JOIN db.t ON id = s",
        "CREATE TABLE p AS FROM 'prices.csv'; FROM p",
        "CREATE TABLE p (a TEXT, b DOUBLE); INSERT INTO p FROM 'prices.csv'; FROM p",
        "CREATE VIEW p AS FROM 'prices.csv'; FROM p",
        "\ufeff-- saved by an editor\nFROM 'prices.csv';",
    ],
)
def test_a_path_in_sql_is_read_as_an_attached_file_is(db, sql):
    assert sorted((id, float(price)) for id, price in db.sql(sql)) == CLEAN


def test_a_rewritten_file_is_noticed(db, tmp_path):
    db.sql("CREATE VIEW p AS FROM 'prices.csv'; FROM p").fetchall()
    (tmp_path / "prices.csv").write_text("a,b,c\n1,2,3\n")
    assert db.sql("FROM p").fetchall() == db.sql("FROM 'prices.csv'").fetchall() == [(1, 2, 3)]


def test_a_file_cannot_take_the_name_of_a_view(db):
    db.sql("CREATE VIEW Kept AS SELECT 1")
    with pytest.raises(thalweg.Error, match="a view has that name"):
        db.attach("kept", "prices.csv")
    assert db.sql("FROM kept").fetchall() == [(1,)]


@pytest.mark.parametrize("header", ["name", "name,", "full name"])
def test_one_name_above_several_columns_costs_no_row(db, tmp_path, header):
    (tmp_path / "people.csv").write_text(f"{header}\nann,paris\nbob,rome\ncy,oslo\n")
    with pytest.raises(thalweg.SourceError, match="skip=1, with header=False"):
        db.sql("FROM 'people.csv'")
    db.attach("people", "people.csv", skip=1, header=False)
    assert len(db.sql("FROM people").fetchall()) == 3


@pytest.mark.parametrize("table", ["names", "file.names", "file.seen"])
@pytest.mark.parametrize("pushdown", ["cost", "most"])
def test_a_local_collation_is_respected(db, table, pushdown):
    made = "CREATE TABLE names (n TEXT COLLATE NOCASE); INSERT INTO names VALUES ('ANN'), ('Bob')"
    with duckdb.connect("file.duckdb") as file:
        file.execute(f"{made}; CREATE VIEW seen AS FROM names")
    db.sql(made)
    db.attach("file", "file.duckdb")
    sql = f"SELECT s, n FROM db.t JOIN {table} ON s = n"
    result = db.sql(sql, pushdown=pushdown)
    assert sorted(result) == [("Ann", "ANN"), ("bob", "Bob")]
    assert result.types == ["VARCHAR", "VARCHAR"]
    assert db.sql(f"{sql} WHERE n = 'ann'", pushdown=pushdown).fetchall() == [("Ann", "ANN")]
