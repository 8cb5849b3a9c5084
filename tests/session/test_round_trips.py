"""Whatever is exported to Parquet or JSON attaches again with the same rows."""

import random

import pytest

import thalweg
from thalweg.algebra.spelling import spell_string

WORDS = ["", " ", "a", "c0", "c1", "Total", "NULL", "N/A", "é\n\"'\\", "a/b=c", "50%", "%41", ".."]
VALUES = {
    "BOOLEAN": ["true", "false"],
    "INTEGER": ["0", "-1", "20", "2147483647"],
    "BIGINT": ["1", "9007199254740993", "-9223372036854775808", "9223372036854775807"],
    "UBIGINT": ["0", "18446744073709551615"],
    "HUGEINT": ["-1", "100000000000000000001", "9" * 38],
    "DOUBLE": ["0.1", "2", "1e20", "5e-324", "1.7976931348623157e308", "nan", "inf", "-inf"],
    "DECIMAL(9,2)": ["0", "19.99", "-1234567.10"],
    "DECIMAL(38,10)": ["1.5", "1234567890123456789.0123456789"],
    "VARCHAR": [*WORDS, "007", "1.50"],
    "DATE": ["2026-03-04", "0001-01-01", "9999-12-31"],
    "TIME": ["00:00:00", "23:59:59.999999"],
    "TIMESTAMP": ["2026-03-04 00:00:00", "1969-12-31 23:59:59.000001"],
    "TIMESTAMPTZ": ["2026-03-04 10:00:00+02", "2026-07-04 10:00:00.25+00"],
    "INTERVAL": ["38:30:00", "1 month 2 days", "00:00:01.5"],
    "UUID": ["6ba7b810-9dad-11d1-80b4-00c04fd430c8"],
    "BLOB": ["", r"a\x00\xFF"],
    "HUGEINT[]": ["[]", "[1, NULL]", "[100000000000000000001]"],
    "DOUBLE[]": ["[0.5, nan]", "[]"],
    "VARCHAR[]": ["['', NULL, 'a']", "[]"],
    "STRUCT(n BIGINT, t TIMESTAMPTZ)": [
        "{n: 1, t: '2026-03-04 10:00:00+02'}",
        "{n: NULL, t: NULL}",
    ],
}
KEYS = [type for type in VALUES if not type.endswith("[]") and not type.startswith("STRUCT")]
EXPORTS = {
    "a.parquet": "",
    "a.json": "",
    "a.jsonl": "",
    "copy.json.gz": "(FORMAT json)",
    "partitioned": "(FORMAT parquet, PARTITION_BY c0)",
}


@pytest.fixture(scope="module")
def db():
    with thalweg.connect(time_zone="Europe/Berlin") as db:
        yield db


def fill(db, types, rows):
    names = [f"c{at}" for at in range(len(types))]
    db.sql(
        f"CREATE OR REPLACE TABLE t ({', '.join(map(' '.join, zip(names, types, strict=True)))})"
    )
    for row in rows:
        values = ("NULL" if value is None else spell_string(value) for value in row)
        db.sql(f"INSERT INTO t VALUES ({', '.join(values)})")


def assert_reads_back(db, path, types):
    """Text has fewer types than DuckDB, so values are compared in the types that they had."""
    if options := EXPORTS[path.name]:
        db.sql(f"COPY t TO '{path}' {options}")
    else:
        db.sql("FROM t").write(path)
    wide = {f"c{at}": type for at, type in enumerate(types) if type == "DECIMAL(38,10)"}
    db.attach("back", path, **({"types": wide} if wide and "json" in path.name else {}))
    if db.sql("SELECT count(*) FROM t").fetchone() == (0,):
        assert db.sql("FROM back").fetchall() == []
        return
    values = ", ".join(f"c{at}::{type}::VARCHAR" for at, type in enumerate(types))
    written, read = (db.sql(f"SELECT {values} FROM {t} ORDER BY ALL") for t in ("t", "back"))
    assert read.fetchall() == written.fetchall(), types


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize("seed", range(len(VALUES)))
def test_a_random_table(db, tmp_path, name, seed):
    chance = random.Random(seed)
    types = [KEYS[seed % len(KEYS)], list(VALUES)[seed], *chance.sample(list(VALUES), seed % 4)]
    rows = [
        [chance.choice([None, *VALUES[type]]) for type in types]
        for _ in range(chance.choice([1, 3, 12]))
    ]
    fill(db, types, rows)
    assert_reads_back(db, tmp_path / name, types)


SHAPES = {
    "no rows": (["VARCHAR", "INTEGER"], []),
    "only NULL": (["VARCHAR", "INTEGER"], [[None, None]] * 2),
    "header": (["VARCHAR", "VARCHAR"], [["c0", "c1"], [None, None], ["", ""], ["c0", "c1"]]),
    "total": (["VARCHAR", "INTEGER"], [["a", "10"], ["b", "20"], ["c", "30"], ["Total", "60"]]),
    "words": (["VARCHAR", "VARCHAR"], [[word, word] for word in WORDS]),
    **{f"one {type}": ([type], [[None], *([v] for v in VALUES[type])]) for type in VALUES},
}


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        (name, shape)
        for name in EXPORTS
        for shape, (types, rows) in SHAPES.items()
        if name != "partitioned"
        or (len(types) > 1 and rows)  # or there is nothing to put in a file
    ],
)
def test_a_table_of_an_awkward_shape(db, tmp_path, name, shape):
    types, rows = SHAPES[shape]
    fill(db, types, rows)
    assert_reads_back(db, tmp_path / name, types)


def test_a_partition_that_only_looks_like_a_day(db, tmp_path):
    fill(db, types := ["VARCHAR", "INTEGER"], [["2026-13-45", "1"], ["2026-12-25", "2"]])
    assert_reads_back(db, tmp_path / "partitioned", types)
