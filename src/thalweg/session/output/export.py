"""A result, streamed to a file. The file is replaced only once the new one is complete."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from thalweg.algebra.spelling import quote
from thalweg.cancellation import checkpoint
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.quoting import constant
from thalweg.errors import Error, QueryError
from thalweg.forking import temporary_folder
from thalweg.secrecy import hiding, shown
from thalweg.session.output.folder_merge import merge
from thalweg.session.output.rows import RowSource
from thalweg.session.output.text_formats import TEXT_FORMATS
from thalweg.session.running.run import Run
from thalweg.terminal import LAYOUT, printable

_BY_SUFFIX = {
    ".parquet": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
}
_COPY_OPTIONS: dict[str, dict[str, object]] = {
    "parquet": {"format": "parquet"},
    "csv": {"format": "csv"},
    "tsv": {"format": "csv", "delimiter": "\t"},
    "json": {"format": "json", "array": True},
    "jsonl": {"format": "json"},
}
_FOLDER_MODES = ("append", "overwrite", "overwrite_or_ignore")
_MANY_FILES = ("partition_by", "per_thread_output", "file_size_bytes", "row_groups_per_file")
_DELIMITER = ("delimiter", "delim", "sep")
_KEEP_EMPTY_ROWS = "keep_empty_rows"  # ours, not DuckDB's
_OWN_STYLES = {"force_quote", "new_line"}  # which leave no room for the sign in a CSV header
_WRAPPERS = {"prefix", "suffix"}
_ON, _OFF = ("", "true", "'true'", "1"), ("false", "'false'", "0")
_PIECE_BYTES = 1 << 20
_LITTLE_MEMORY = 256 << 20
_SMALL_ROW_GROUP, _ROW_GROUP = 16_384, 122_880
_STREAMS = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}
_HUGE = re.compile(r"\bU?HUGEINT(?=$|[,)\[])")  # also inside a list, a struct or a map
_COMPRESSED = (".gz", ".zst")


def format_of(path: str | os.PathLike[str]) -> str | None:
    name = Path(os.fspath(path).lower())
    return _BY_SUFFIX.get((name.with_suffix("") if name.suffix in _COMPRESSED else name).suffix)


def require_format(path: str | os.PathLike[str], format: str | None) -> str:
    format, known = format or format_of(path), list(dict.fromkeys(_BY_SUFFIX.values()))
    if format is None or format not in known:
        raise Error(f"Cannot tell how to write {shown(path)}. The formats are {', '.join(known)}")
    return format


def write(
    result: RowSource, path: str | os.PathLike[str], format: str | None, **options: Any
) -> int:
    format = require_format(path, format)
    if format == "xlsx":
        from thalweg.session.output.workbook import refuse_losing_sheets, write_workbook

        for name in options.keys() - {"header", "sheet"}:
            raise QueryError(f"The option {shown(name)} does not apply to a workbook")
        with staged(path) as draft:
            refuse_losing_sheets(Path(path).expanduser(), options.get("sheet"))
            return write_workbook(result, draft, **options)
    if format in ("json", "jsonl") and not options and Path(path).suffix not in _COMPRESSED:
        return _write_json(result, path, format)
    chosen = {
        name.lower(): constant(value) for name, value in (_COPY_OPTIONS[format] | options).items()
    }
    return copy(result, path, chosen)


def copy(result: RowSource, path: str | os.PathLike[str], options: Mapping[str, str]) -> int:
    """DuckDB's COPY. The value of each option is SQL."""
    format = options.get("format", format_of(path) or "").strip("'").lower()
    select = _exact_integers(result) if format == "parquet" else "*"
    mode = _folder_mode(path, options)

    def statement(run: Run) -> str:
        chosen = {**(_row_groups(run) if format == "parquet" else {}), **options}
        chosen.pop(_KEEP_EMPTY_ROWS, None)
        listed = ", ".join(f"{quote(name)} {value}" for name, value in chosen.items())
        to = f"{constant(draft)} ({listed})" if listed else constant(draft)
        return f"COPY (SELECT {select} FROM ({run.sql})) TO {to}"

    is_csv = format in ("csv", "tsv", "")  # which DuckDB writes where it knows no better
    with staged(path, mode, is_reread=is_csv) as draft:
        rows = result.consume(statement)
        if is_csv:
            _keep_rows(draft, options)
        return rows


def _keep_rows(draft: Path, options: Mapping[str, str]) -> None:
    """See to it that the reader skips no line of these CSV files."""
    from thalweg.session.output.csv_signing import is_text, refuse_lost_rows, sign_if_needed

    def character(names: Sequence[str], default: str) -> str:
        written = next((options[name] for name in names if name in options), None)
        return default if written is None else _unquoted(written).replace("\\t", "\t")

    delimiter = character(_DELIMITER, ",")
    quote = character(["quote"], '"')
    escape = character(["escape"], quote)
    if any(len(mark) != 1 for mark in (delimiter, quote, escape)) or options.keys() & _WRAPPERS:
        return  # it is no file for this reader
    header = options.get("header", "").lower() not in _OFF
    can_sign = header and quote == escape == '"' and not options.keys() & _OWN_STYLES
    for file in sorted(draft.rglob("*")) if draft.is_dir() else [draft]:
        if not file.is_file() or not is_text(file):
            continue
        if can_sign:
            sign_if_needed(file, delimiter)
        elif not _is_on(_KEEP_EMPTY_ROWS, options):
            read_by = Options(delimiter=delimiter, quote=quote, escape=escape, header=header)
            refuse_lost_rows(file, read_by)


def _unquoted(literal: str) -> str:
    return literal.lstrip("eE").removeprefix("'").removesuffix("'").replace("''", "'")


def _row_groups(run: Run) -> dict[str, str]:
    """Each thread holds a whole row group, which cannot spill, beside the memory of any join."""
    memory = run.memory_per_thread()
    most = _SMALL_ROW_GROUP if memory < _LITTLE_MEMORY else _ROW_GROUP
    return {"row_group_size": str(run.rows_in_a_batch(most, memory / 8))}


@contextmanager
def staged(
    destination: str | os.PathLike[str], mode: str | None = None, is_reread: bool = False
) -> Iterator[Path]:
    """A place to write to, with the destination's name, from which it is moved on success.

    With one of `_FOLDER_MODES`, the destination may be a folder that holds files. What
    `is_reread` once it is written does not go straight into a pipe.
    """
    if "://" in os.fspath(destination):
        raise Error("Results can only be written to local files")
    if "\0" in os.fspath(destination):
        raise Error("A path cannot hold a NUL character")
    path = Path(destination).expanduser()
    descriptor = _STREAMS.get(str(path))
    try:
        if descriptor and os.isatty(descriptor):
            with temporary_folder() as folder:
                yield (draft := Path(folder, path.name))
                _print_file(draft, descriptor)
            return
        # A pipe or a device has no old contents, and must stay what it is.
        is_special = path.exists() and not (path.is_file() or path.is_dir())
        if is_special and (not is_reread or path.is_char_device()):
            yield path
            return
        if is_special or descriptor:  # which is redirected to a file that is not ours
            with temporary_folder() as folder:
                yield (draft := Path(folder, path.name))
                with (
                    draft.open("rb") as rows,
                    open(descriptor or path, "wb", closefd=not descriptor) as stream,
                ):
                    while piece := rows.read(_PIECE_BYTES):
                        checkpoint()
                        stream.write(piece)
            return
        path = path.resolve()
        with temporary_folder(".thalweg-", path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            if mode and path.is_dir():
                merge(draft, path, emptying=mode == "overwrite")
                return
            if path.is_file():
                shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        reason = error.strerror or hiding(str(error), [str(path)])
        raise Error(f"Cannot write {shown(destination)}: {reason}") from None


def _print_file(path: Path, terminal: int) -> None:
    with (
        path.open(encoding="utf-8", errors="backslashreplace", newline="\n") as lines,
        open(terminal, "w", encoding="utf-8", closefd=False) as screen,
    ):
        screen.writelines(printable(line, LAYOUT) for line in lines)


def _write_json(result: RowSource, path: str | os.PathLike[str], format: str) -> int:
    """DuckDB's COPY writes NaN and Infinity as they are, and no strict reader takes that."""
    with staged(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(TEXT_FORMATS[format](result))
    return result.rows_read


def _exact_integers(result: RowSource) -> str:
    """DuckDB would store a HUGEINT, which any sum of integers is, as a DOUBLE."""
    casts = (f"::{_HUGE.sub('DECIMAL(38, 0)', t)}" if _HUGE.search(t) else "" for t in result.types)
    return ", ".join(
        f"#{n}{cast} AS {quote(name)}"
        for n, (name, cast) in enumerate(zip(result.columns, casts, strict=True), 1)
    )


def _folder_mode(path: str | os.PathLike[str], options: Mapping[str, str]) -> str | None:
    """What is to become of the files that the destination holds, if it is a folder."""
    if options.keys() & {"return_files", "return_stats"}:
        raise Error("RETURN_FILES and RETURN_STATS are not supported")
    mode = next((name for name in _FOLDER_MODES if _is_on(name, options)), None)
    if mode:  # DuckDB itself refuses more than one
        if any(options.get(name, "false").lower() not in _OFF for name in _MANY_FILES):
            return mode
        if mode == "append":
            raise Error("APPEND adds files to a folder, so it needs PARTITION_BY")
    folder = Path(path).expanduser()
    if os.path.isdir(folder) and any(folder.iterdir()):
        raise Error(
            f"Cannot write {shown(path)}: it is a folder that already holds files."
            " With PARTITION_BY, APPEND adds to them and OVERWRITE replaces them"
        )
    return None


def _is_on(name: str, options: Mapping[str, str]) -> bool:
    """Files may be deleted on the answer, so it is never guessed."""
    value = options.get(name, "false").lower()
    if value not in (*_ON, *_OFF):
        raise QueryError(f"The option {name} must be true or false")
    return value in _ON
