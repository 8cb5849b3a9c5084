"""What a session logs, under the logger `thalweg`. SQL, which may hold data, is only at DEBUG."""

from __future__ import annotations

import logging

from thalweg.execution import Stats
from thalweg.terminal import LAYOUT, printable

log = logging.getLogger("thalweg")


def _make_printable(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage(), LAYOUT), ()
    return True


log.addFilter(_make_printable)


def log_outcome(stats: Stats, rows: int) -> None:
    if not log.isEnabledFor(logging.INFO) or not stats.transfers:
        return
    for move in stats.transfers:
        for statement in move.statements:
            log.debug("Sent to %s: %s", move.source, statement)
        facts = move.source, move.movement, move.rows, move.bytes, move.seconds, move.note
        log.info("%s: %s, %d rows, %d bytes, %.3f s %s", *facts)
    for change in stats.changes:
        log.info("Changed the plan after %.3f s: %s", change.at, change.cause)
    log.info(
        "Planned in %.3f s, ran in %.3f s, moved %d rows, gave %d",
        *(stats.planning_seconds, stats.running_seconds, stats.rows_moved, rows),
    )
