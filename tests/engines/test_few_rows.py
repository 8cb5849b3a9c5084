"""A few rows are converted in Python, and must come out as many do through Arrow."""

import pytest

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import sql_type
from thalweg.engines.sql.driver.arrays import binaries
from thalweg.engines.sql.driver.arrow_decoding import typed_batch
from thalweg.engines.sql.driver.few_rows import batch_of_few

MOMENTS = ["0001-01-01 00:00:00", "1969-12-31 23:59:59.999999", "9999-12-31 23:59:59.5"]


@pytest.mark.parametrize(
    ("type", "texts"),
    [
        ("BOOLEAN", ["0", "1", "2", "-1"] * 3),
        ("TINYINT", ["-128", "127"]),
        ("UINTEGER", ["00005", str(2**32 - 1)]),
        ("BIGINT", [str(-(2**63)), str(2**63 - 1)]),
        ("UBIGINT", [str(2**64 - 1)]),
        ("HUGEINT", [str(2**100)]),
        ("FLOAT", ["0.10000000149011612", "-3.4028234663852886e38", "1e-45"]),
        ("DOUBLE", ["0.30000000000000004", "-0", "5e-324", "1.7976931348623157e308"]),
        ("DECIMAL(5,2)", ["-0.05", "999.99", "1", "1.5", "1.5000"]),
        ("DECIMAL(38,0)", ["-" + "9" * 38, "7.000"]),
        ("DECIMAL(38,38)", ["0." + "9" * 38]),
        ("DATE", ["0001-01-01", "1969-12-31", "9999-12-31"]),
        ("TIMESTAMP", MOMENTS),
        ("TIMESTAMP WITH TIME ZONE", MOMENTS),
        ("VARCHAR", ["", "é🍣", "a\0"]),
        ("BLOB", ["", "\0"]),
    ],
)
def test_both_ways_agree(type, texts):
    columns = [Column("x", sql_type(type))]
    for values in [*map(str.encode, texts)], [None, *map(str.encode, texts), None], [None]:
        batch = batch_of_few([[value] for value in values], columns)
        batch.validate(full=True)
        assert batch.equals(typed_batch([binaries(values)], columns, "src"))


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("TINYINT", b"128"),
        ("UINTEGER", b"-1"),
        ("BIGINT", 1.5),
        ("DECIMAL(5,2)", b"1000.00"),
        ("DECIMAL(5,2)", b"0.001"),
        ("DATE", b"2023-02-31"),
        ("DATE", b"0000-01-01"),
        ("TIMESTAMP", b"2024-01-01 00:00:00+02:00"),
        ("VARCHAR", b"\xff"),
        ("VARCHAR", 0),
    ],
)
def test_a_doubtful_value_is_left_to_arrow(type, value):
    assert batch_of_few([[value]], [Column("x", sql_type(type))]) is None
