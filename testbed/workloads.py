"""The data sets, layouts and queries that workloads.toml describes."""

import subprocess
import sys
import tomllib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import duckdb
import pyarrow.dataset

from testbed import REPOSITORY
from testbed.databases import Database

Layout = dict[str, list[str]]
"""The tables that each engine holds. The others are Parquet files."""


@dataclass(frozen=True)
class Dataset:
    name: str
    generate: str
    indexes: dict[str, list[list[str]]]
    layouts: dict[str, Layout]
    schema: str = ""
    keys: dict[str, list[str]] = field(default_factory=dict)
    views: dict[str, str] = field(default_factory=dict)
    unanalyzed: list[str] = field(default_factory=list)

    @cached_property
    def primary_keys(self) -> dict[str, list[str]]:
        """Every table's key, which may be empty."""
        if self.keys:
            return dict(sorted(self.keys.items()))
        catalog = duckdb.connect()
        catalog.execute((REPOSITORY / self.schema).read_text())
        keys = catalog.sql("""
            SELECT t.table_name, coalesce(constraint_column_names, [])
            FROM duckdb_tables() t LEFT JOIN duckdb_constraints() c
              ON c.table_name = t.table_name AND constraint_type = 'PRIMARY KEY'
            ORDER BY 1""")
        return dict(keys.fetchall())

    def files(self, parent: Path, scale: float) -> dict[str, Path]:
        """Each table's Parquet file, generated under `parent` unless it is there already."""
        folder = parent / f"{self.name}-{scale:g}"
        if not folder.exists():
            partial = parent / f"{folder.name}.partial"
            partial.mkdir(parents=True, exist_ok=True)
            program, *arguments = (
                word.format(scale=f"{scale:g}", folder=partial) for word in self.generate.split()
            )
            command = [Path(sys.executable).with_name(program), *arguments]
            subprocess.run(command, check=True, cwd=REPOSITORY)
            partial.rename(folder)
        return {table: folder / f"{table}.parquet" for table in self.primary_keys}

    def load(self, database: Database, table: str, file: Path) -> None:
        if table in self.views:
            database.execute(f"CREATE VIEW {database.quote(table)} AS {self.views[table]}")
            return
        with_uuids = pyarrow.dataset.ParquetFileFormat(arrow_extensions_enabled=True)
        rows = pyarrow.dataset.dataset(file, format=with_uuids)
        key, indexes = self.primary_keys[table], self.indexes.get(table, ())
        database.load(table, rows, key, indexes, analyze=table not in self.unanalyzed)


@dataclass(frozen=True)
class Workload:
    name: str
    dataset: Dataset
    pattern: str
    layout: str
    arrow: bool = False
    time_zone: str | None = None
    extension: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    remember: bool = False
    beside_psycopg: str | None = None

    @cached_property
    def queries(self) -> dict[str, str]:
        """SQL by name. Empty if the files are absent."""
        pattern = REPOSITORY / self.pattern
        return {path.stem: path.read_text() for path in sorted(pattern.parent.glob(pattern.name))}


_DESCRIPTION = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
DATASETS = {name: Dataset(name, **entry) for name, entry in _DESCRIPTION["datasets"].items()}


def _workload(name: str) -> Workload:
    entry = dict(_DESCRIPTION["workloads"][name])
    entry = _DESCRIPTION["workloads"].get(entry.pop("like", None), {}) | entry
    return Workload(name, DATASETS[entry.pop("dataset")], entry.pop("queries"), **entry)


WORKLOADS = {name: _workload(name) for name in _DESCRIPTION["workloads"]}
