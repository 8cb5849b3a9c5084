"""Read the SQL out of a sqllogictest file. Its recorded answers are ignored."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path

OUR_DIALECTS = {"duckdb", "sqlite"}  # DuckDB runs most of what is marked as SQLite's own


@dataclass(frozen=True)
class Record:
    line: int
    sql: str
    is_query: bool


def read_records(path: Path) -> Iterator[Record]:
    skipping = False
    for paragraph in _paragraphs(path.read_text()):
        wanted = True
        for position, (line, text) in enumerate(paragraph):
            match text.split():
                case ["onlyif", dialect, *_]:
                    wanted &= dialect in OUR_DIALECTS
                case ["skipif", dialect, *_]:
                    wanted &= dialect != "duckdb"
                case ["mode", mode, *_]:
                    skipping = mode == "skip"
                case ["halt"] if wanted:
                    return
                case ["loop" | "foreach" as directive, *_]:
                    raise ValueError(f"{path}:{line}: {directive} is not supported")
                case ["statement" | "query" as kind, *_]:
                    body = (text for _, text in paragraph[position + 1 :])
                    sql = "\n".join(takewhile(lambda text: text != "----", body))
                    reads = sql.lstrip("( \t").upper().startswith(("SELECT", "WITH", "FROM"))
                    if wanted and not skipping:
                        writes = sql.upper().startswith(("CREATE", "INSERT"))
                        yield Record(line, sql, reads or (kind == "query" and not writes))
                    break


def _paragraphs(text: str) -> Iterator[list[tuple[int, str]]]:
    lines = enumerate(map(str.rstrip, text.splitlines()), 1)
    uncommented = (pair for pair in lines if not pair[1].startswith("#"))
    for filled, paragraph in groupby(uncommented, key=lambda pair: bool(pair[1])):
        if filled:
            yield list(paragraph)
