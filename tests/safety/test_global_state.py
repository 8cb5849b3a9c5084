"""Using Thalweg changes nothing that belongs to the application."""

import subprocess
import sys

PROGRAM = """
import csv, decimal, gc, locale, logging, os, signal, socket, sqlite3, sys, threading, warnings

import duckdb, numpy, pandas, pyarrow, pyarrow.compute, pyarrow.dataset


def state():
    return {
        "recursion limit": sys.getrecursionlimit(),
        "switch interval": sys.getswitchinterval(),
        "digits": sys.get_int_max_str_digits(),
        "hooks": (sys.excepthook, threading.excepthook, list(sys.path)),
        "stack size": threading.stack_size(),
        "csv": (csv.field_size_limit(), csv.list_dialects()),
        "decimal": (decimal.getcontext().prec, decimal.getcontext().rounding),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "locale": locale.setlocale(locale.LC_ALL),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "environment": (dict(os.environ), os.getcwd()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "sockets": socket.getdefaulttimeout(),
        "sqlite": (dict(sqlite3.adapters), dict(sqlite3.converters)),
        "warnings": list(warnings.filters),
        "numpy": numpy.geterr(),
        "arrow": (pyarrow.cpu_count(), pyarrow.io_thread_count()),
        "duckdb": duckdb.sql("SELECT name, value FROM duckdb_settings()").fetchall(),
    }


with sqlite3.connect("source.sqlite") as source:
    source.executescript("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1)")
with open("long.csv", "w") as file:
    file.write("id,note\\n1," + "x" * 200_000 + "\\n")

before = state()
import thalweg

with thalweg.connect({"db": "source.sqlite", "notes": "long.csv"}) as db:
    sql = "SELECT id" + " + id" * 399 + ", length(note) FROM db.t JOIN notes USING (id)"
    assert db.sql(sql).fetchall() == [(400, 200_000)]
    assert str(db.explain(sql))
    db.sql("COPY (FROM notes) TO 'copy.csv'")
    during = state()
print([name for name, value in before.items() if value != during[name]])
"""


def test_a_deep_query_and_a_long_field_change_no_setting(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("[]\n", "")
