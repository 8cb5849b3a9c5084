"""A top-N over an inner join first tries the leading rows of one side."""

import pyarrow as pa
import pytest

import thalweg

NEWEST = """SELECT e.id, name FROM src.events e JOIN people p ON p.id = person
            ORDER BY e.id DESC LIMIT 3 OFFSET 1"""


@pytest.fixture
def db(postgres):
    postgres.execute(
        """CREATE TABLE events (id int PRIMARY KEY, person int);
           INSERT INTO events SELECT i, CASE WHEN i <= 49000 THEN i % 100 ELSE i % 100 + 100 END
           FROM generate_series(1, 50000) i; ANALYZE"""
    )
    with thalweg.connect({"src": postgres.url}) as session:
        yield session


def people(ids):
    return pa.table({"id": pa.array(ids, pa.int32()), "name": [f"p{id}" for id in ids]})


def test_the_leading_rows_are_enough(db):
    db.attach("people", people(range(200)))
    result = db.sql(NEWEST)
    assert result.fetchall() == [(49999, "p199"), (49998, "p198"), (49997, "p197")]
    assert result.stats.rows_moved < 100


@pytest.mark.parametrize(
    ("ids", "rows"),
    [
        (range(100), [(48999, "p99"), (48998, "p98"), (48997, "p97")]),
        (range(1000, 1200), []),
    ],
)
def test_too_few_matches_take_the_fallback(db, ids, rows):
    db.attach("people", people(ids))
    result = db.sql(NEWEST)
    assert result.fetchall() == rows
    assert any(record.note == "too few rows" for record in result.stats.records)
    assert db.explain(NEWEST, analyze=True).stats.rows_moved > 0
