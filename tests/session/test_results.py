"""A result in the hands of the Python data stack."""

import warnings

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import thalweg
from thalweg import dbapi

FIRST = "SELECT id, note FROM shop.orders WHERE id < 3 ORDER BY id"
ROWS = [(1, "note 1"), (2, "note 2")]


def through_duckdb(rows):
    with duckdb.connect() as connection:
        return connection.sql("FROM rows").fetchall()


@pytest.mark.parametrize(
    "read",
    [
        lambda result: [tuple(row.values()) for row in pa.table(result).to_pylist()],
        lambda result: pl.DataFrame(result).rows(),
        lambda result: list(pd.DataFrame.from_arrow(result).itertuples(index=False, name=None)),
        through_duckdb,
    ],
)
def test_the_arrow_stream_runs_the_query_once(db, read):
    result = db.sql(FIRST)
    first_run = db.progress
    assert read(result) == ROWS
    assert db.progress is first_run
    assert read(result) == ROWS


def test_habits_from_duckdb_and_pandas(db):
    db.register("picked", frame := pd.DataFrame({"id": [1, 2]}))
    sql = "SELECT id FROM shop.orders WHERE id <= $most AND id IN $ids ORDER BY id"
    result = db.execute(sql, params={"most": frame["id"].max(), "ids": frame["id"].unique()})
    assert result.df().equals(frame)
    assert pl.read_database("FROM picked", db).columns == ["id"]


def test_two_open_streams_each_give_every_row(db):
    result = db.sql(FIRST)
    readers = [result.to_reader(), result.to_reader()]
    assert [len(reader.read_all()) for reader in readers] == [2, 2]


def test_a_result_can_be_attached(db):
    db.attach("again", db.sql(FIRST))
    assert db.sql("FROM again").fetchall() == ROWS


def test_showing_a_result_reads_only_its_start(db):
    result = db.sql("SELECT * FROM range(1_000_000_000_000)")
    assert result._repr_html_().count("<tr>") == 21
    assert repr(result).endswith("first 20 rows; there are more")


def test_showing_a_result_keeps_its_place(db):
    result = db.sql(FIRST)
    assert result.fetchone() == ROWS[0]
    assert "note 1" in repr(result)
    assert result.fetchall() == ROWS[1:]


def test_values_stay_text_when_shown(db):
    result = db.sql("SELECT '<b>' || chr(27) || '日本' AS \"<u>\", NULL::INT AS n")
    assert not {"<b>", "<u>"} & {tag for tag in ("<b>", "<u>") if tag in result._repr_html_()}
    assert repr(result).splitlines()[1:5] == [
        "│ <u>         │       n │",
        "│ varchar     │ integer │",
        "├─────────────┼─────────┤",
        r"│ <b>\x1b日本 │    NULL │",
    ]


def test_pandas_reads_through_the_dbapi(db):
    connection = dbapi.connect(db)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "pandas only supports SQLAlchemy")
        frame = pd.read_sql("FROM shop.orders WHERE id < ? ORDER BY id", connection, params=[3])
        chunks = pd.read_sql("FROM shop.orders", connection, chunksize=2_000)
        assert [len(chunk) for chunk in chunks] == [2_000, 2_000, 1_000]
        with pytest.raises(Exception, match=r"Did you mean shop\.orders"):
            pd.read_sql("FROM shop.ordrs", connection)
    assert frame["note"].tolist() == ["note 1", "note 2"]
    connection.close()
    assert db.sql("SELECT 1").fetchall() == [(1,)]


def test_polars_reads_through_the_dbapi(db):
    typed = (
        "SELECT id, 1.25 AS d, DATE '2024-01-02' AS day, TIMESTAMP '2024-01-02 03:04' AS t,"
        " TIMESTAMPTZ '2024-01-02 03:04' AS z, 0.1::DOUBLE AS f, [1, 2] AS l, true AS b,"
        " {'a': 1} AS s, 'x'::BLOB AS x, TIME '01:02' AS c FROM shop.orders WHERE id = 1"
    )
    with dbapi.connect(db) as connection:
        assert pl.read_database(FIRST, connection).rows() == ROWS
        assert pl.read_database(typed, connection).rows() == db.sql(typed).fetchall()
        batches = pl.read_database("FROM orders", connection, iter_batches=True, batch_size=3_000)
        assert [len(batch) for batch in batches] == [3_000, 2_000]


def test_executemany_runs_each_query_and_keeps_no_earlier_result(db):
    cursor = dbapi.connect(db).cursor().execute("SELECT 1")
    assert cursor.executemany("SELECT ?", []).description is None
    with pytest.raises(dbapi.DataError):
        cursor.executemany("SELECT (? || id)::INT FROM shop.orders", [["x"], ["1"]])
    cursor.close()
    with pytest.raises(dbapi.InterfaceError):
        cursor.executemany("SELECT ?", [])


def test_a_cursor(shop_sources):
    with dbapi.connect(shop_sources) as connection, connection.cursor() as cursor:
        assert cursor.execute("CREATE TABLE t (a INT PRIMARY KEY)").description is None
        assert cursor.executemany("INSERT INTO t VALUES (?)", [[1], [2]]).rowcount == 2
        with pytest.raises(dbapi.IntegrityError):
            cursor.execute("INSERT INTO t VALUES (1)")
        with pytest.raises(dbapi.ProgrammingError):
            cursor.fetchone()
        with pytest.raises(dbapi.DataError):
            cursor.execute("SELECT note::INT FROM shop.orders").fetchall()
        cursor.execute(FIRST)
        assert [column[:2] for column in cursor.description] == [
            ("id", dbapi.NUMBER),
            ("note", dbapi.STRING),
        ]
        assert (cursor.fetchmany(), cursor.fetchall(), cursor.fetchall()) == (
            ROWS[:1],
            ROWS[1:],
            [],
        )
    with pytest.raises(dbapi.InterfaceError):
        connection.cursor()
    assert dbapi.Error is thalweg.Error


@pytest.mark.parametrize("name", ["df", "fetchdf", "to_df", "pl", "to_arrow_table", "arrow"])
def test_duckdbs_names_give_what_duckdb_gives(db, name):
    with duckdb.connect() as oracle:
        ours, theirs = (getattr(each.sql("SELECT 1"), name)() for each in (db, oracle))
        assert isinstance(theirs, type(ours))


@pytest.mark.parametrize(
    ("method", "count"), [("fetchmany", -1), ("fetchmany", "2"), ("to_reader", 0), ("show", -1)]
)
def test_a_bad_count_of_rows(db, method, count):
    with pytest.raises(thalweg.Error, match="must be a whole number"):
        getattr(db.sql(FIRST), method)(count)


@pytest.mark.parametrize("options", [{"rules": ["reduce_by_keys"]}, {"cost_model": object()}])
def test_a_bad_extension_is_refused_at_once(options):
    with pytest.raises(thalweg.Error, match=f"{next(iter(options))} must be"):
        thalweg.connect(**options)
