"""Keys of another type than the column that they are joined to, as DataFrames have them."""

import sqlite3

import duckdb
import pytest

import thalweg
from testbed.answers import check_query

ROWS = """
    SELECT i + (i > 49990)::INT * (2 ** 53 - 49995)::BIGINT AS id, 'n' || i AS name,
           DATE '1900-01-01' + i::INT AS day
    FROM range(50000) r(i)"""
KEYS = {
    "float": ("id", "7::DOUBLE, 8.5, NULL"),
    "decimal": ("id", "7::DECIMAL(9,1), 8.5"),
    "unsigned": ("id", "7::UBIGINT, 18446744073709551615"),
    "wide": ("id", "7::HUGEINT, (2 ** 70)::HUGEINT"),
    "category": ("name", "'n7'::ENUM('n7', 'x')"),
    "nanoseconds": ("day", "'1970-01-02'::TIMESTAMP_NS, '1970-01-03 00:00:00.000000001'"),
}


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    path, oracle = tmp_path_factory.mktemp("keys") / "keys.sqlite", duckdb.connect()
    oracle.execute(f"CREATE TABLE t AS {ROWS}")
    with sqlite3.connect(path) as source:
        source.execute("CREATE TABLE t (id BIGINT UNIQUE, name TEXT UNIQUE, day DATE UNIQUE)")
        rows = oracle.sql("SELECT id, name, day::VARCHAR FROM t").fetchall()
        source.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
    with thalweg.connect({"source": path}) as db:

        def run(column, keys, join="JOIN"):
            for side in (db, oracle):
                side.execute(f"CREATE OR REPLACE TABLE k AS SELECT unnest([{keys}]) AS key")
            result = db.sql(sql := f"SELECT id, name FROM k {join} t ON key = {column}")
            check_query(result, oracle, sql)
            return result.stats

        yield run


@pytest.mark.parametrize("join", ["JOIN", "LEFT JOIN"])
@pytest.mark.parametrize("kind", KEYS)
def test_keys_are_converted_and_sent(joined, kind, join):
    assert joined(*KEYS[kind], join).rows_moved < 10


@pytest.mark.parametrize("key", ["(2 ** 53)::DOUBLE", "(2 ** 53)::FLOAT"])
def test_a_large_float_equals_several_integers(joined, key):
    joined("id", key)
