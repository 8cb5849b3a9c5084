import pyarrow as pa
import pytest

import thalweg
from tests.plans import schema


@pytest.fixture(scope="module")
def declared():
    with schema.session() as db:
        yield db


@pytest.fixture
def shop(sqlite):
    """Order n is customer n % 500's, in status n % 4. Ten of the customers are VIPs."""
    sqlite.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, status TEXT)")
    sqlite.execute("CREATE INDEX by_customer ON orders (customer)")
    sqlite.execute("""
        WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 19999)
        INSERT INTO orders SELECT i, i % 500, 'status ' || (i % 4) FROM n""")
    vips = pa.table({"customer": range(10), "name": [f"private {n}" for n in range(10)]})
    with thalweg.connect({"shop": sqlite.url, "vips": vips}) as db:
        yield db
