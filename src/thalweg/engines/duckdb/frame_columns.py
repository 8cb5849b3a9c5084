"""A frame's columns, made fit to scan. One that cannot be fails only the queries that use it."""

from __future__ import annotations

from contextlib import ExitStack
from decimal import Decimal
from numbers import Integral, Number
from typing import Any

import duckdb

from thalweg.cancellation import checkpoint
from thalweg.engines.duckdb.instance import Instance, cause_of, kinds
from thalweg.engines.duckdb.quoting import constant, identifier

_FAILURES = (duckdb.Error, ValueError, TypeError, NotImplementedError)


def expose_frame(instance: Instance, frame: Any, cleanup: ExitStack) -> str:
    """What follows FROM to read a pandas, Polars or Arrow table."""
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
        for at in range(frame.shape[1]):
            if at not in faults and (fault := _scan_fault(instance, _only(frame, at))):
                faults[at] = fault
        view = instance.expose(_blanked(frame, faults), cleanup)
    if "pandas.DataFrame" in kinds(frame) and any(dtype == "object" for dtype in frame.dtypes):
        view = instance.keep(view, cleanup)  # or each query would infer their types again
    if not faults:
        return view
    names = list(instance.columns(view))
    failing = ", ".join(_failing(names[at], fault) for at, fault in faults.items())
    return f"(SELECT * REPLACE ({failing}) FROM {view})"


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
    types = set(map(type, values))
    if types == {str}:  # or DuckDB would look at every value again for each query
        try:
            frame.isetitem(at, column.astype(pd.ArrowDtype(pa.large_string())))
        except _FAILURES as error:
            return cause_of(error)
        return None
    texts = {kind for kind in types if issubclass(kind, str)}
    if texts and texts != types:
        text = next(value for value in values if type(value) in texts)
        other = next(value for value in values if type(value) not in texts)
        return f"it mixes text, such as {text!r:.40}, with values such as {other!r:.40}"
    if any(issubclass(kind, float) for kind in types):
        for value in values:
            if isinstance(value, Integral | Decimal) and not _fits_double(value):
                return f"it has floats, and {value} would be rounded as one"
    numeric = bool(types) and all(issubclass(kind, Number) for kind in types)
    return _scan_fault(instance, _only(frame, at), numeric)


def _fits_double(value: Any) -> bool:
    if isinstance(value, Decimal):
        return Decimal(repr(float(value))) == value
    return int(value).bit_length() < 1024 and float(value) == int(value)


def _scan_fault(instance: Instance, column: Any, numeric: bool = False) -> str | None:
    try:
        with ExitStack() as cleanup:
            view = instance.expose(column, cleanup)
            instance.run(f"SELECT max(hash(#1)) FROM {view}")
            if numeric and "VARCHAR" in instance.columns(view).values():
                return "no numeric type holds all of its numbers"
    except duckdb.InterruptException:
        raise
    except _FAILURES as error:
        return cause_of(error)
    return None


def _only(frame: Any, at: int) -> Any:
    if "pyarrow.Table" in kinds(frame):
        return frame.select([at])
    return frame.iloc[:, [at]] if "pandas.DataFrame" in kinds(frame) else frame[:, [at]]


def _blanked(frame: Any, faults: dict[int, str]) -> Any:
    """With a placeholder for each of these columns."""
    for at in faults:
        if "pandas.DataFrame" in kinds(frame):
            frame.isetitem(at, False)
        elif "pyarrow.Table" in kinds(frame):
            import pyarrow as pa

            frame = frame.set_column(at, frame.column_names[at], pa.nulls(len(frame)))
        else:
            frame = frame.with_columns(**{frame.columns[at]: False})
    return frame
