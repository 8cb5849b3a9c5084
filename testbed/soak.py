"""Threads that query, write, cancel, attach and close, beside a busy client and a faulty link.

    python -m testbed.soak --seconds 1200 --seed 1

The seed decides what each thread does. How the threads interleave is left to the machine.
"""

import argparse
import faulthandler
import os
import sqlite3
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psycopg
import pyarrow as pa

import thalweg
from testbed.databases import Database
from testbed.proxy import Proxy
from testbed.servers import throwaway_databases

ROWS, AMOUNT = 20_000, 10
TOTAL = ROWS * AMOUNT
TIMEOUT = 3.0  # seconds, for each statement
STOPPING = 2.0  # seconds that a stop may take

SCHEMAS = {
    "postgres": f"""
        CREATE TABLE plain AS SELECT g AS id, {AMOUNT} AS amount, repeat('x', 300) AS pad
            FROM generate_series(0, {ROWS - 1}) g;
        CREATE INDEX ON plain (id);
        CREATE TABLE split (LIKE plain INCLUDING INDEXES) PARTITION BY HASH (id);
        CREATE TABLE p0 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE p1 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO split TABLE plain;
        CREATE VIEW seen AS SELECT id, amount, pad FROM plain; ANALYZE""",
    "mysql": f"""
        CREATE TABLE plain (id INT PRIMARY KEY, amount INT, pad VARCHAR(300))
            SELECT seq AS id, {AMOUNT} AS amount, repeat('x', 300) AS pad FROM seq_0_to_{ROWS - 1};
        CREATE TABLE old (PRIMARY KEY (id)) ENGINE MyISAM SELECT * FROM plain;
        CREATE VIEW seen AS SELECT id, amount, pad FROM plain""",
    "sqlite": f"""
        PRAGMA journal_mode = wal;
        CREATE TABLE plain (id INTEGER PRIMARY KEY, amount INTEGER, pad TEXT);
        WITH n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {ROWS})
        INSERT INTO plain SELECT i, {AMOUNT}, printf('%300s', 'x') FROM n""",
}
TABLES = [
    *("postgres.plain", "postgres.split", "postgres.seen", "native('postgres', 'TABLE split')"),
    *("mysql.plain", "mysql.old", "mysql.seen", "sqlite.plain", "local", "frame", "file"),
]
"""Every state of each has ids from 0, and amounts that add up to `TOTAL`."""

TRANSFER = "UPDATE {table} SET amount = amount + {step} * (1 - 2 * (id % 2)) WHERE id IN ({pair})"
RELOAD = (
    "BEGIN; LOCK {0}; CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE {0};"
    " TRUNCATE {0}; INSERT INTO {0} TABLE kept; COMMIT"
)
UPDATED = {"postgres": ["plain", "split"], "mysql": ["plain", "old"], "sqlite": ["plain"]}
MAINTENANCE = {
    "postgres": [
        *map(RELOAD.format, ("plain", "split", "p1")),
        "ALTER TABLE p0 ALTER amount SET DEFAULT 0",
        "ALTER TABLE plain ADD extra int; ALTER TABLE plain DROP extra",
        "VACUUM FULL plain",
        "REINDEX TABLE p1",
    ],
    "mysql": [
        "ALTER TABLE plain FORCE",
        "ALTER TABLE old COMMENT 'altered'",
        "DROP TABLE IF EXISTS gone, staged; CREATE TABLE staged LIKE plain;"
        " INSERT INTO staged SELECT * FROM plain; RENAME TABLE plain TO gone, staged TO plain",
    ],
    "sqlite": ["CREATE TABLE IF NOT EXISTS other (x)", "DROP TABLE IF EXISTS other"],
}
IN_USE = {
    "postgres": "SELECT state, query FROM pg_stat_activity"
    " WHERE usename = 'reader' AND datname = current_database()",
    "mysql": "SELECT command, info FROM information_schema.processlist"
    " WHERE user = 'reader' AND db = database()",
}
EXCUSES = (  # for errors other than `Cancelled`
    *("lost", "Lost connection", "gone away", "Cannot connect", "Can't connect", "timed out"),
    *("Open results", "changed while it was read", "replaced by one with other columns"),
)


class Soak:
    """`faults` lists each broken invariant, and `outcomes` counts what each action came to."""

    def __init__(self, databases: Mapping[str, Database], folder: Path, seed: int) -> None:
        self.faults: list[str] = []
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self._databases = databases
        self._file = folder / "accounts.csv"
        self._seed = seed
        self._done = threading.Event()
        self._earlier_threads = {*threading.enumerate()}
        self._frame = pa.table({"id": range(ROWS), "amount": [AMOUNT] * ROWS, "pad": ["x"] * ROWS})

    def run(self, seconds: float, readers: int = 4) -> None:
        for name, database in self._databases.items():
            database.execute(SCHEMAS[name])
        self._replace_file(Random(self._seed))
        with ExitStack() as stack:
            self._proxies = {n: stack.enter_context(Proxy(self._databases[n])) for n in IN_USE}
            self._urls = {n: self._proxies.get(n, d).url for n, d in self._databases.items()}
            self.db = self._connect()
            queries = [self._read_twice, self._join_by_keys, self._stream, self._leave_half_read]
            threads = [
                *([queries, 0.0] for _ in range(readers)),
                [[self._write_locally], 0.05],
                [[self._cancel, self._attach, self._set_zone, self._close], 1.5],
                [[self._transfer] * 6 + [self._maintain, self._replace_file], 0.15],
                [[self._stall, self._cut, self._lose], 6.0],
            ]
            self._run_threads(threads, seconds)
            self._check_recovery()
            self._timed(self.db.close, STOPPING)
            self._check_nothing_is_left()

    def _run_threads(self, plans: list[list], seconds: float) -> None:
        threads = [
            threading.Thread(target=self._repeat, args=[number, *plan, seconds], daemon=True)
            for number, plan in enumerate(plans)
        ]
        for thread in threads:
            thread.start()
        self._done.wait(seconds)
        self._done.set()
        for thread in threads:
            thread.join(10 * TIMEOUT)
            if thread.is_alive():
                faulthandler.dump_traceback()
                self._fault("A thread hangs")

    def _repeat(self, number: int, actions: list, pause: float, seconds: float) -> None:
        random = Random(f"{self._seed} {number}")
        pause = min(pause, seconds / 5)  # so that a short run meets every kind of trouble
        while not self._done.wait(random.uniform(0, 2 * pause)):
            action = random.choice(actions)
            try:
                action(random)
                outcome = "done"
            except thalweg.Cancelled:
                outcome = "cancelled"
            except Exception as error:
                outcome = "failed"
                excused = any(excuse in str(error) for excuse in EXCUSES)
                if not (isinstance(error, thalweg.Error) and excused):
                    self._fault(traceback.format_exc())
            self.outcomes[action.__name__.strip("_"), outcome] += 1

    def _fault(self, description: str) -> None:
        self.faults.append(description)
        self._done.set()

    def _timed(self, call: Callable[[], object], limit: float = TIMEOUT + STOPPING):
        began = time.monotonic()
        try:
            return call()
        finally:
            if (waited := time.monotonic() - began) > limit:
                self._fault(f"Waited {waited:.1f} s in {''.join(traceback.format_stack(limit=3))}")

    def _expect(self, expected: object, sql: str, **hints: object) -> None:
        rows = self._timed(lambda: self.db.sql(sql, **hints).fetchall())
        assert rows == [expected], (sql, hints, rows)

    def _connect(self) -> thalweg.Session:
        sources = {**self._urls, "frame": self._frame, "file": self._file}
        db = thalweg.connect(sources, timeout=TIMEOUT, memory_limit="64MB", max_connections=3)
        db.sql("CREATE TABLE local AS FROM frame", timeout=None)
        return db

    # Readers

    def _read_twice(self, random: Random) -> None:
        table = random.choice(TABLES)
        even, odd = (f"(SELECT sum(amount) FROM {table} WHERE id % 2 = {n})" for n in (0, 1))
        hints = random.choice([{}, {"pin": {"join": "duckdb"}}, {"pushdown": "none"}])
        self._expect((TOTAL,), f"SELECT {even} + {odd}", **hints)

    def _join_by_keys(self, random: Random) -> None:
        first, second = random.sample(TABLES, 2)
        pairs = random.choice([1, 50, 2000])
        self._expect(
            (2 * pairs * AMOUNT,) * 2,
            f"SELECT sum(a.amount), sum(b.amount) FROM {first} AS a JOIN {second} AS b USING (id)"
            f" WHERE a.id < {2 * pairs}",
        )

    def _stream(self, random: Random) -> None:
        def total() -> int:
            reader = self.db.sql(f"SELECT amount, pad FROM {random.choice(TABLES)}").to_reader(1000)
            return sum(sum(batch[0].to_pylist()) for batch in reader)

        assert self._timed(total) == TOTAL

    def _leave_half_read(self, random: Random) -> None:
        result = self._timed(lambda: self.db.sql(f"SELECT pad, id FROM {random.choice(TABLES)}"))
        try:
            self._timed(result.fetchone)
            self._read_twice(random)
        finally:
            if random.random() < 0.5:
                self._timed(result.close, STOPPING)
            del result  # or an error's traceback would keep it open

    # Other users of the session

    def _write_locally(self, random: Random) -> None:
        rebuild = "CREATE OR REPLACE TABLE local AS SELECT id, amount, pad FROM postgres.seen"
        sql = rebuild if random.random() < 0.1 else _transfer_sql("local", random)
        self._timed(lambda: self.db.sql(sql))

    def _cancel(self, random: Random) -> None:
        self._timed(self.db.cancel, STOPPING)

    def _attach(self, random: Random) -> None:
        name, source = random.choice([*self._urls.items(), ("frame", self._frame)])
        self._timed(lambda: self.db.attach(name, source))

    def _set_zone(self, random: Random) -> None:
        self._timed(lambda: self.db.set("TimeZone", random.choice(["UTC", "Asia/Tokyo"])))

    def _close(self, random: Random) -> None:
        old, self.db = self.db, self._connect()
        self._timed(old.close, STOPPING)

    # Another client of the sources. A pair of neighbouring ids always holds twice `AMOUNT`.

    def _transfer(self, random: Random) -> None:
        name = random.choice([*UPDATED])
        self._as_client(name, _transfer_sql(random.choice(UPDATED[name]), random))

    def _maintain(self, random: Random) -> None:
        name = random.choice([*MAINTENANCE])
        self._as_client(name, random.choice(MAINTENANCE[name]))

    def _as_client(self, name: str, sql: str) -> None:
        """It may wait for a reader, but never for longer than that one may take."""
        with suppress(psycopg.errors.DeadlockDetected, sqlite3.OperationalError):
            self._timed(lambda: self._databases[name].execute(sql), 4 * (TIMEOUT + STOPPING))

    def _replace_file(self, random: Random) -> None:
        step = random.randint(1, 9)
        columns = random.sample(["id", "amount", "pad"], 3)
        rows = ({"id": n, "amount": AMOUNT + step * (-1) ** n, "pad": "x"} for n in range(ROWS))
        lines = [columns, *([str(row[name]) for name in columns] for row in rows)]
        draft = self._file.with_suffix(".draft")
        draft.write_text("".join(",".join(line) + "\n" for line in lines))
        os.replace(draft, self._file)

    # The link

    def _stall(self, random: Random) -> None:
        proxy = random.choice([*self._proxies.values()])
        proxy.stall()
        self._done.wait(random.uniform(0.1, 2 * TIMEOUT))
        proxy.resume()

    def _cut(self, random: Random) -> None:
        random.choice([*self._proxies.values()]).cut()

    def _lose(self, random: Random) -> None:
        proxy = random.choice([*self._proxies.values()])
        proxy.lose()
        self._done.wait(random.uniform(0.1, 2 * TIMEOUT))
        for link in list(proxy.links):
            if link.lost:
                link.cut()

    # Afterwards

    def _check_recovery(self) -> None:
        for table in TABLES:
            self._expect((TOTAL,), f"SELECT sum(amount) FROM {table}")

    def _check_nothing_is_left(self) -> None:
        def left() -> list[object]:
            started = {*threading.enumerate()} - self._earlier_threads
            threads = [t.name for t in started if t.name.startswith("thalweg")]
            return threads + [
                r for n, sql in IN_USE.items() for r in self._databases[n].execute(sql)
            ]

        deadline = time.monotonic() + STOPPING
        while (found := left()) and time.monotonic() < deadline:
            time.sleep(0.05)
        if found:
            faulthandler.dump_traceback()
            self._fault(f"Left after closing: {found}")
        with closing(self._databases["sqlite"].connect()) as alone:
            alone.execute("PRAGMA journal_mode = delete")  # which no open connection allows


def _transfer_sql(table: str, random: Random) -> str:
    even = 2 * random.choice([0, random.randrange(ROWS // 2)])
    return TRANSFER.format(table=table, step=random.randint(-5, 5), pair=f"{even}, {even + 1}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with throwaway_databases() as databases, TemporaryDirectory() as folder:
        soak = Soak(databases, Path(folder), given.seed)
        try:
            soak.run(given.seconds)
        finally:
            for (action, outcome), count in sorted(soak.outcomes.items()):
                print(f"{count:8,} {action}: {outcome}")
            print(*soak.faults, f"{len(soak.faults)} faults", sep="\n")
    return 1 if soak.faults else 0


if __name__ == "__main__":
    sys.exit(main())
