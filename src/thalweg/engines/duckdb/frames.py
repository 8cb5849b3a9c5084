"""pandas, Polars and Arrow objects, which DuckDB scans where they lie."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from thalweg.engines.duckdb.frame_columns import expose_frame, keep_stream
from thalweg.engines.duckdb.instance import Instance, kinds
from thalweg.engines.duckdb.sources import Contents, Source, evenly
from thalweg.errors import SourceError
from thalweg.lazy import lazy_property

_TABLES = {
    "pandas.DataFrame",
    "polars.DataFrame",
    "polars.LazyFrame",
    "pyarrow.Table",
    "pyarrow.Dataset",
}
_SAMPLED_FILES = 8


class Frame(Source):
    def __init__(self, frame: Any) -> None:
        self._kinds = kinds(frame)
        if self._kinds.isdisjoint(_TABLES) and not hasattr(frame, "__arrow_c_stream__"):
            raise SourceError(f"expected a path or a DataFrame, not {type(frame).__name__}")
        # Cheap copies, so that it does not matter when the first query comes.
        if "pandas.DataFrame" in self._kinds:
            frame = frame.copy(deep=False)
        elif "polars.DataFrame" in self._kinds:
            frame = frame.clone()
        self._frame = frame

    def open(self, instance: Instance, cleanup: ExitStack) -> Contents:
        if "pyarrow.FileSystemDataset" in self._kinds:
            return Dataset(instance, self._frame, cleanup)
        if not self._kinds.isdisjoint(_TABLES):
            return Contents(instance, expose_frame(instance, self._frame, cleanup))
        # A stream can be read only once, so it is kept in a table that can spill.
        stream, self._frame = self._frame, None
        if stream is None:
            raise SourceError(
                "a stream can be read once, and that read failed or was another process's."
                " Attach a new one"
            )
        return Contents(instance, keep_stream(instance, stream, cleanup))


class Dataset(Contents):
    """A pyarrow dataset. Its files may be far away, so only the start of a few is sampled."""

    def __init__(self, instance: Instance, dataset: Any, cleanup: ExitStack) -> None:
        super().__init__(instance, expose_frame(instance, dataset, cleanup))
        self._dataset = dataset
        self._heads = ExitStack()
        cleanup.callback(self._heads.close)

    @lazy_property
    def rows(self) -> int:
        return int(self._dataset.count_rows())

    def sample(self, columns: Sequence[str]) -> str:
        import pyarrow as pa

        from thalweg.engines.sampling import SAMPLE_ROWS

        if self.rows <= 50 * SAMPLE_ROWS:
            return super().sample(columns)
        files = evenly(list(self._dataset.get_fragments()), _SAMPLED_FILES)
        heads = [
            file.scanner(self._dataset.schema, columns=columns).head(SAMPLE_ROWS // len(files))
            for file in files
        ]
        return f"FROM {expose_frame(self.instance, pa.concat_tables(heads), self._heads)}"
