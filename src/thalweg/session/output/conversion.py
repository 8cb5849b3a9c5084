"""A whole result as Python objects.

DuckDB cannot be interrupted while it makes them. So they are made in steps, with a check for a
cancel after each.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from thalweg.session.running.run import Run

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_STEP_VALUES = 65_536
_STEP_VECTORS = 32  # of 2,048 rows
# The types for which pandas needs a Python object per value
_PANDAS_OBJECTS = {"list", "array", "struct", "map", "union", "variant", "uuid", "blob", "time"}


def tuples(run: Run) -> list[tuple[Any, ...]]:
    if run.rows is not None:
        return run.rows
    step = max(_STEP_VALUES // len(run.columns), 1)
    run.cursor.execute(run.sql, run.parameters)
    rows = more = run.cursor.fetchmany(step)
    while len(more) == step:
        run.check()
        more = run.cursor.fetchmany(step)
        rows += more
    return rows


def arrow_table(run: Run) -> pa.Table:
    if fetched := run.fetched():
        table = fetched.to_arrow(run.columns, run.transaction.time_zone)
        if table is not None:
            return table
    return run.relation.to_arrow_table()


def pandas_frame(run: Run) -> pd.DataFrame:
    types = [type.id for type in run.relation.types]
    if _PANDAS_OBJECTS.isdisjoint(types):
        return run.relation.df()  # this only copies arrays, so one step is quick
    import pandas as pd

    run.cursor.execute(run.sql, run.parameters)
    pieces = [run.cursor.fetch_df_chunk(_STEP_VECTORS)]
    while len(piece := run.cursor.fetch_df_chunk(_STEP_VECTORS)):
        run.check()
        pieces.append(piece)
    frame = pd.concat(pieces, ignore_index=True)
    for name, type in zip(frame.columns, types, strict=True):
        if type == "varchar":  # if one piece was all NULL, concat made the column's dtype object
            frame[name] = frame[name].infer_objects()
    return frame
