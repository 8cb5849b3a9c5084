"""A seeded sample of SQLite's and DuckDB's logic tests. `make corpus` runs them all."""

import pytest

from testbed.corpus.records import Record, read_records
from testbed.corpus.runner import Tally, Verdict, corpus_files, run_file

QUERIES_PER_FILE = {"slt": 25, "duck": 4}


@pytest.mark.parametrize(("seed", "pushdown"), [(1, "cost"), (2, "most")])
def test_sample(shared, postgres, mysql, sqlite, seed, pushdown):
    databases = {"postgres": postgres, "mysql": mysql, "sqlite": sqlite}
    outcomes = []
    for path in corpus_files(shared):
        sample = QUERIES_PER_FILE[path.relative_to(shared).parts[1]]
        outcomes += run_file(path, databases, seed, sample, pushdown=pushdown)
    tally = Tally(outcomes)
    failures = "\n".join(map(str, [*tally.faults, *tally.having(Verdict.REFUSED)][:20]))
    assert tally.counts[Verdict.RIGHT] > 300, f"{tally}\n{failures}"
    assert tally.passes, f"{tally}\n{failures}"


def test_records_follow_conditions(tmp_path):
    paragraphs = [
        "# comment\nstatement ok\nCREATE TABLE t (x INT)",
        "onlyif mysql # DIV\nquery I\nSELECT 1 DIV 1\n----\n1",
        "skipif mysql\nquery I rowsort\nSELECT 1\nFROM t\n----\n1",
        "mode skip",
        "query I\nSELECT 2",
        "mode unskip",
        "statement error\nSELECT y FROM t\n----\nBinder Error",
        "halt",
        "query I\nSELECT 3",
    ]
    path = tmp_path / "small.test"
    path.write_text("\n\n".join(paragraphs))
    assert list(read_records(path)) == [
        Record(2, "CREATE TABLE t (x INT)", is_query=False),
        Record(12, "SELECT 1\nFROM t", is_query=True),
        Record(25, "SELECT y FROM t", is_query=True),
    ]
