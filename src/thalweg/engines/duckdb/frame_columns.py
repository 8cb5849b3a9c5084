"""A frame's columns, made fit to scan. One that cannot be fails only the queries that use it."""

from __future__ import annotations

from contextlib import ExitStack
from decimal import Decimal
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from thalweg.cancellation import checkpoint
from thalweg.engines.duckdb.frame_objects import loss
from thalweg.engines.duckdb.instance import Instance, cause_of, kinds
from thalweg.engines.duckdb.quoting import constant, identifier

_FAILURES = (duckdb.Error, ValueError, TypeError, NotImplementedError)
_ABSENT = " (thalweg placeholder)"


def expose_frame(instance: Instance, frame: Any, cleanup: ExitStack) -> str:
    """What follows FROM to read a pandas, Polars or Arrow table, a LazyFrame or a dataset."""
    faults: dict[int, str] = {}
    if "pandas.DataFrame" in kinds(frame):
        frame = _with_named_index(frame)
        for at, dtype in enumerate(frame.dtypes):
            if dtype == "object" and (fault := _settle_objects(instance, frame, at)):
                faults[at] = fault
    try:
        view = instance.expose(_blanked(frame, faults), cleanup)
    except duckdb.InterruptException:
        raise
    except _FAILURES:
        faults = _scan_faults(instance, _at_hand(frame)) | faults
        view = instance.expose(_blanked(frame, faults), cleanup)
    if "pandas.DataFrame" in kinds(frame) and any(dtype == "object" for dtype in frame.dtypes):
        view = instance.keep(view, cleanup)  # or each query would infer their types again
    return _with_failing(instance, view, faults)


def keep_stream(instance: Instance, stream: Any, cleanup: ExitStack) -> str:
    """What follows FROM to read a copy of an Arrow stream."""
    import pyarrow as pa

    batches = pa.RecordBatchReader.from_stream(stream)
    empty = _at_hand(batches)
    faults = _scan_faults(instance, empty) if _scan_fault(instance, empty) else {}
    if faults:
        blanked = (_blanked(batch, faults) for batch in batches)
        batches = pa.RecordBatchReader.from_batches(_blanked(empty, faults).schema, blanked)
    table = instance.keep(instance.expose(batches, cleanup), cleanup)
    return _with_failing(instance, table, faults)


def _at_hand(frame: Any) -> Any:
    """A table to try the columns of. It is empty if the rows would have to be fetched."""
    if "polars.LazyFrame" in kinds(frame):
        return frame.collect_schema().to_frame()
    if kinds(frame) & {"pyarrow.Dataset", "pyarrow.RecordBatchReader"}:
        import pyarrow as pa

        return pa.Table.from_batches([], frame.schema)
    return frame


def _with_failing(instance: Instance, view: str, faults: dict[int, str]) -> str:
    if not faults:
        return view
    columns = (
        _failing(name.removesuffix(_ABSENT), faults[at]) if at in faults else identifier(name)
        for at, name in enumerate(instance.columns(view))
    )
    return f"(SELECT {', '.join(columns)} FROM {view})"


def _failing(name: str, fault: str) -> str:
    message = f"Cannot read the column {name}: {fault}. Convert it in the frame, or leave it out"
    return f"error({constant(message)}) AS {identifier(name)}"


def _with_named_index(frame: Any) -> Any:
    """A copy. After `groupby` or `set_index`, the index holds what were columns."""
    taken = {str(name).lower() for name in frame.columns}
    levels = [
        at
        for at, name in enumerate(frame.index.names)
        if name is not None and str(name).lower() not in taken
    ]
    return frame.reset_index(levels, allow_duplicates=True) if levels else frame.copy(deep=False)


def _settle_objects(instance: Instance, frame: Any, at: int) -> str | None:
    """Why no type holds every value of a pandas column of objects, if none does."""
    import pandas as pd
    import pyarrow as pa

    checkpoint()
    column = frame.iloc[:, at]
    values = column.dropna().tolist()
    if set(map(type, values)) == {str}:  # or DuckDB would look at every value again for each query
        try:
            frame.isetitem(at, column.astype(pd.ArrowDtype(pa.large_string())))
        except _FAILURES as error:
            return cause_of(error)
        return None
    if any(isinstance(value, Decimal) and not value.is_finite() for value in column):
        # DuckDB would make a 32-bit FLOAT of it. To pandas, NaN is a missing value.
        frame.isetitem(at, pd.Series([_plain(value) for value in column], column.index, object))
    try:
        return loss(values, _scanned_types(instance, _only(frame, at))[0])
    except duckdb.InterruptException:
        raise
    except _FAILURES as error:
        return cause_of(error)


def _plain(value: Any) -> Any:
    if not isinstance(value, Decimal) or value.is_finite():
        return value
    return None if value.is_nan() else float(value)


def _scan_faults(instance: Instance, frame: Any) -> dict[int, str]:
    found = {at: _scan_fault(instance, _only(frame, at)) for at in range(frame.shape[1])}
    return {at: fault for at, fault in found.items() if fault}


def _scan_fault(instance: Instance, frame: Any) -> str | None:
    try:
        _scanned_types(instance, frame)
    except duckdb.InterruptException:
        raise
    except _FAILURES as error:
        return cause_of(error)
    return None


def _scanned_types(instance: Instance, frame: Any) -> list[DuckDBPyType]:
    """Raises whatever reading all of its values does."""
    with ExitStack() as cleanup:
        view = instance.expose(frame, cleanup)
        instance.run(f"SELECT max(hash(*COLUMNS(*))) FROM {view}")
        return list(instance.types(view).values())


def _only(frame: Any, at: int) -> Any:
    if "pyarrow.Table" in kinds(frame):
        return frame.select([at])
    return frame.iloc[:, [at]] if "pandas.DataFrame" in kinds(frame) else frame[:, [at]]


def _blanked(frame: Any, faults: dict[int, str]) -> Any:
    """With a placeholder for each of these columns."""
    for at in faults:
        if "pandas.DataFrame" in kinds(frame):
            frame.isetitem(at, False)
        elif kinds(frame) & {"polars.DataFrame", "polars.LazyFrame"}:
            frame = frame.with_columns(**{frame.collect_schema().names()[at]: False})
        else:
            import pyarrow as pa

            name = frame.schema.names[at]
            if "pyarrow.Dataset" in kinds(frame):  # which fills a field that it lacks with NULL
                absent = pa.field(name + _ABSENT, pa.null())
                frame = frame.replace_schema(frame.schema.set(at, absent))
            else:
                frame = frame.set_column(at, name, pa.nulls(len(frame)))
    return frame
