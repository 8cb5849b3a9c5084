"""Parquet files as one table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.storage.listing import hive, literally
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import constant, identifiers, table_function
from thalweg.engines.duckdb.sources import Contents, evenly, picked
from thalweg.lazy import lazy_property

_MOST_ROWS_READ = 8_000_000  # for a sample; a larger table is sampled in evenly spaced stretches
_STRETCH = 125_000
_POSITION = ("file_index", "file_row_number")


def open_parquet(
    instance: Instance, paths: Sequence[str], options: Options, cleanup: ExitStack
) -> Contents:
    return ParquetFiles(instance, paths, options.partitions(paths))


class ParquetFiles(Contents):
    def __init__(
        self, instance: Instance, paths: Sequence[str], partitions: dict[str, str]
    ) -> None:
        self.files = tuple(paths)
        self._paths = literally(paths)
        source = table_function(
            "read_parquet", self._paths, union_by_name=len(paths) > 1, **hive(partitions)
        )
        super().__init__(instance, source)

    def sample(self, columns: Sequence[str]) -> str:
        if not self._numbered:
            return super().sample(columns)
        conditions = [picked(self.sampled_from, ", ".join(_POSITION))]
        if self.sampled_from < self.rows:
            spans = {
                stretch: f"file_row_number BETWEEN {stretch[1].start} AND {stretch[1].stop - 1}"
                for stretch in self._stretches
            }
            # The first two are implied by the third, but let DuckDB skip files and row groups.
            conditions += [
                f"file_index IN ({', '.join(dict.fromkeys(str(file) for file, _ in spans))})",
                " OR ".join(dict.fromkeys(spans.values())),
                " OR ".join(f"file_index = {file} AND {sql}" for (file, _), sql in spans.items()),
            ]
        return (
            f"SELECT {identifiers(columns)} FROM {self.reference}"
            f" WHERE ({') AND ('.join(conditions)}) ORDER BY {', '.join(_POSITION)}"
        )

    @lazy_property
    def sampled_from(self) -> int:
        if self.rows <= _MOST_ROWS_READ or not self._numbered:
            return self.rows
        return sum(len(span) for _, span in self._stretches)

    @lazy_property
    def _numbered(self) -> bool:
        """False if a column of the files hides DuckDB's own numbering of their rows."""
        return not any(name.lower() in _POSITION for name in self.instance.columns(self.reference))

    @lazy_property
    def _stretches(self) -> Sequence[tuple[int, range]]:
        metadata = f"parquet_file_metadata({constant(self._paths)})"
        every = [
            (file, range(start, min(start + _STRETCH, rows)))
            for file, (rows,) in enumerate(self.instance.run(f"SELECT num_rows FROM {metadata}"))
            for start in range(0, rows, _STRETCH)
        ]
        return evenly(every, _MOST_ROWS_READ // _STRETCH)
