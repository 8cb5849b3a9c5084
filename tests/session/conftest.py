import sqlite3
from contextlib import closing

import pytest

import thalweg

ORDERS = 5_000
SHOP = f"""
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER NOT NULL, note TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ORDERS})
INSERT INTO orders SELECT i, i % 500, 'note ' || i FROM n;
CREATE INDEX by_customer ON orders (customer);
ANALYZE;
"""


@pytest.fixture
def shop_sources(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as database:
        database.executescript(SHOP)
    (tmp_path / "people.csv").write_text("id,name\n1,Ada\n2,Grace\n")
    return {"shop": tmp_path / "shop.sqlite", "people": tmp_path / "people.csv"}


@pytest.fixture
def db(shop_sources):
    with thalweg.connect(shop_sources, time_zone="UTC") as session:
        yield session
