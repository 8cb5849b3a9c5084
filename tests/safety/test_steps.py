"""Rows become Python objects in steps, which bound the memory and can be stopped between."""

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

import thalweg

MEGABYTE = 1 << 20


def test_rows_that_grow_late_come_in_smaller_batches(connect):
    sql = f"SELECT repeat('x', if(range < 5000, 1, {MEGABYTE})) FROM range(5120)"
    batches = [[len(text) for (text,) in rows] for rows in connect({}).sql(sql).projected("#1")]
    assert sum(map(len, batches)) == 5120
    assert max(map(sum, batches)) <= 50 * MEGABYTE


def test_wide_rows_are_exported_in_small_row_groups(postgres, connect, tmp_path):
    postgres.execute(
        f"CREATE VIEW v AS SELECT repeat('x', {MEGABYTE}) FROM generate_series(1, 200)"
    )
    db = connect({"db": postgres}, memory_limit="128MB", threads=2)
    assert db.sql("FROM db.v").write(tmp_path / "v.parquet") == 200
    assert pq.read_metadata(tmp_path / "v.parquet").row_group(0).num_rows < 20


def test_a_frame_that_is_made_in_steps_is_duckdbs(connect):
    values = ["range", "'x'", "true", "DATE '2020-01-01'", "'a'::ENUM('a')", "{'a': 1}", "1.5"]
    late = ", ".join(f"if(range > 70000, {value}, NULL) AS same_name" for value in values)
    for sql in (f"SELECT {late} FROM range({rows})" for rows in (0, 5, 80_000)):
        pd.testing.assert_frame_equal(connect({}).sql(sql).to_pandas(), duckdb.sql(sql).df())


def test_fetchall_stops_between_steps(connect, monkeypatch):
    db, made = connect({}), []

    def make_uuid(self, *_, **__):
        made.append(None)
        if len(made) == 1:
            db.cancel()

    result = db.sql("SELECT uuid() FROM range(200000)")
    monkeypatch.setattr("uuid.UUID.__init__", make_uuid)
    with pytest.raises(thalweg.Cancelled):
        result.fetchall()
    assert 0 < len(made) < 100_000
