"""Write one of our own data sets as Parquet: `python -m testbed.generate NAME SCALE FOLDER`."""

import sys
from pathlib import Path

import duckdb

from testbed.workloads import DATASETS

dataset_name, scale, folder = sys.argv[1:]
dataset = DATASETS[dataset_name]
testbed = Path(__file__).parent

generator = duckdb.connect()
generator.execute("SET VARIABLE scale = $1::DOUBLE", [scale])
generator.execute((testbed / "distributions.sql").read_text())
generator.execute((testbed / dataset_name / "generate.sql").read_text())
for view, sql in dataset.views.items():
    generator.execute(f"CREATE VIEW {view} AS {sql}")

declared = duckdb.connect()
declared.execute((testbed / dataset_name / "schema.sql").read_text())
for table in dataset.primary_keys:
    columns = declared.sql(f"DESCRIBE {table}").fetchall()
    typed = ", ".join(f"{name}::{kind} AS {name}" for name, kind, *_ in columns)
    generator.table(table).project(typed).write_parquet(f"{folder}/{table}.parquet")
