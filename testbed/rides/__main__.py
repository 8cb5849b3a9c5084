"""Write each table as Parquet: `python -m testbed.rides SCALE FOLDER`."""

import sys
from pathlib import Path

import duckdb

from testbed.workloads import DATASETS

scale, folder = sys.argv[1:]
rides = DATASETS["rides"]
here = Path(__file__).parent

generator = duckdb.connect()
generator.execute("SET VARIABLE scale = $1::DOUBLE", [scale])
generator.execute((here / "generate.sql").read_text())
for view, sql in rides.views.items():
    generator.execute(f"CREATE VIEW {view} AS {sql}")

declared = duckdb.connect()
declared.execute((here / "schema.sql").read_text())
for table in rides.primary_keys:
    columns = declared.sql(f"DESCRIBE {table}").fetchall()
    typed = ", ".join(f"{name}::{kind} AS {name}" for name, kind, *_ in columns)
    generator.table(table).project(typed).write_parquet(f"{folder}/{table}.parquet")
