from datetime import date

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import Call, Column, Literal, predicate
from thalweg.algebra.types import BIGINT
from thalweg.engines.duckdb.files import parquet
from thalweg.engines.sampling import column_statistics

ROWS = 300_000
QUERY = f"""
    SELECT range AS id, range // 4 AS parent, hash(range) % 5000 AS foreign_key,
           (hash(range, 1) % 7)::VARCHAR || 'x' AS kind,
           CASE WHEN hash(range, 2) % 2 = 0 THEN 0 ELSE range END AS skewed,
           CASE WHEN range % 4 > 0 THEN DATE '2020-01-01' + (range % 1000)::INT END AS day
    FROM range({ROWS})
"""
DISTINCT = {"id": ROWS, "parent": ROWS / 4, "foreign_key": 5000, "kind": 7, "skewed": ROWS / 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("statistics")
    for format in "parquet", "csv":
        duckdb.connect().execute(f"COPY ({QUERY}) TO '{folder}/t.{format}'")
    return folder


@pytest.fixture
def table(engine, folder):
    engine.attach("t", folder / "t.parquet")
    return engine.table("t")


def share(engine, table, *tests):
    columns = {field.name: Column(field.name, field.type, field) for field in table.fields}
    predicates = [predicate(op, columns[name], Literal(n, BIGINT)) for name, op, n in tests]
    return engine.selectivity(Scan(table, tuple(columns.values())), predicates)


@pytest.mark.parametrize("kind", ["parquet", "csv", "arrow", "dataset"])
def test_distinct_counts(engine, folder, kind):
    dataset = ds.dataset(folder / "t.parquet")
    sources = {"arrow": dataset.to_table(), "dataset": dataset}
    engine.attach("t", sources.get(kind, folder / f"t.{kind}"))
    table = engine.table("t")
    assert (table.rows, table.scan_factor > 1) == (ROWS, kind == "csv")
    found = {field.name: field.statistics.distinct for field in table.fields[:5]}
    assert found == pytest.approx(DISTINCT, rel=0.3)
    assert (found["id"], found["kind"]) == (ROWS, 7)


def test_distributions(table):
    id, _, foreign_key, kind, skewed, day = (field.statistics for field in table.fields)
    assert (id.correlation, id.common) == (1, {})
    assert id.histogram[50] == pytest.approx(ROWS / 2, rel=0.05)
    assert abs(foreign_key.correlation) < 0.15
    assert (kind.width, kind.histogram, sum(kind.common.values())) == (2, (), pytest.approx(1))
    assert skewed.common == pytest.approx({0: 0.5}, rel=0.05)
    assert day.null_fraction == pytest.approx(0.25, rel=0.05)
    assert day.histogram[0] == date(2020, 1, 2)


def test_nothing_is_sampled_until_asked(engine, table):
    sizes = "SELECT column_count FROM duckdb_tables()"
    assert engine.cursor().execute(sizes).fetchall() == []
    assert table.fields[0].statistics is table.fields[0].statistics
    assert engine.cursor().execute(sizes).fetchall() == [(1,)]


def test_selectivity_sees_correlation_between_columns(engine, table):
    assert share(engine, table, ("id", "<", 30_000)) == pytest.approx(0.1, rel=0.1)
    both = share(engine, table, ("id", "<", 30_000), ("parent", "<", 7_500))
    assert both == share(engine, table, ("id", "<", 30_000))
    assert share(engine, table, ("id", "<", 0)) == pytest.approx(0.5 / 20_000, rel=0.1)


def test_selectivity_on_a_whole_table_is_exact(engine):
    engine.attach("t", pa.table({"a": [0, 1, 2, 3]}))
    table = engine.table("t")
    assert [share(engine, table, ("a", "<", n)) for n in (0, 1)] == [0, 0.25]
    a = Column("a", BIGINT, table.fields[0])
    failing = predicate("=", Call("%", (a, a), BIGINT), a)
    assert engine.selectivity(Scan(table, (a,)), [failing]) is None


def test_a_huge_sorted_table_is_sampled_in_stretches(engine, folder, monkeypatch):
    monkeypatch.setattr(parquet, "_MOST_ROWS_READ", 60_000)
    monkeypatch.setattr(parquet, "_STRETCH", 1_000)
    engine.attach("t", folder / "t.parquet")
    table = engine.table("t")
    found = {field.name: field.statistics.distinct for field in table.fields[:5]}
    assert found == pytest.approx(DISTINCT, rel=0.3)
    assert share(engine, table, ("id", ">", 225_000)) == pytest.approx(0.25, rel=0.1)


def test_a_large_dataset_is_sampled_by_the_start_of_its_files(engine, folder):
    engine.attach("t", ds.dataset([folder / "t.parquet"] * 4))
    table = engine.table("t")
    assert (table.rows, table.fields[3].statistics.distinct) == (4 * ROWS, 7)


def test_every_type_has_statistics(engine):
    engine.cursor().execute("CREATE TABLE t AS FROM test_all_types()")
    engine.changed()
    for field in engine.table("t").fields:
        statistics = field.statistics
        assert statistics.distinct is None or statistics.distinct <= 3, field
        assert list(statistics.histogram) == sorted(statistics.histogram), field


def test_samples_with_few_values():
    assert column_statistics(pa.array([], pa.int64()), 0).distinct == 0
    assert column_statistics(pa.array([None], pa.int64()), 9).null_fraction == 1
    assert column_statistics(pa.array([1.0, float("nan")]), 2).common == {1.0: 0.5}
