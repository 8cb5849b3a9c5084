"""Closing or changing a session that other threads are using, and what a long one keeps."""

import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import duckdb
import pyarrow as pa
import pytest

import thalweg
from testbed.proxy import Proxy
from tests.safety.waiting import PATIENCE, eventually
from thalweg.execution.spool import Spool

IDS = duckdb.sql("SELECT range AS id FROM range(3000)").to_arrow_table()
CHANGES = {
    "close": lambda db, url: db.close(),
    "attach": lambda db, url: db.attach("db", url),
    "attach a frame": lambda db, url: db.attach("f", IDS),
    "time zone": lambda db, url: db.sql("SET TimeZone = 'Asia/Tokyo'; SET TimeZone = 'UTC'"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_queries_under_a_change_finish_or_are_cancelled(server, connect, change):
    server.load("t", IDS)
    done, answers = Event(), []

    def query(db):
        while not done.is_set():
            try:
                rows = db.sql("SELECT count(*) FROM db.t JOIN f USING (id)").fetchall()
                answers.append(rows)
            except thalweg.Cancelled:
                pass

    with Proxy(server) as proxy, ThreadPoolExecutor(4) as threads:
        db = connect({"db": proxy, "f": IDS})
        queries = [threads.submit(query, db) for _ in range(4)]
        try:
            for _ in range(1 if change == "close" else 8):
                answered = len(answers)
                eventually(lambda n=answered: len(answers) > n or any(q.done() for q in queries))
                CHANGES[change](db, proxy.url)
        finally:
            done.set()
        for each in queries:
            each.result(PATIENCE)
        assert all(rows == [(3000,)] for rows in answers)
        db.close()
        eventually(lambda: not proxy.links)


def test_closing_frees_the_database_file_under_open_results(tmp_path):
    db = thalweg.connect(database=tmp_path / "kept.duckdb")
    db.sql("CREATE TABLE t AS FROM range(1000000)")
    unread, reader = db.sql("FROM t"), db.sql("FROM t").to_reader(10)
    reader.read_next_batch()
    with ThreadPoolExecutor() as threads:
        busy = threads.submit(db.sql("SELECT sum(hash(range)) FROM range(1e12::BIGINT)").fetchall)
        db.close()
        assert isinstance(busy.exception(PATIENCE), thalweg.Cancelled)
    for read in unread.fetchall, reader.read_next_batch:
        with pytest.raises(thalweg.Cancelled, match="closed"):
            read()
    with thalweg.connect(database=tmp_path / "kept.duckdb") as again:
        assert again.sql("SELECT count(*) FROM t").fetchall() == [(1_000_000,)]


def test_a_querys_timeout_takes_the_place_of_the_sessions(connect):
    db = connect({}, timeout=0.001)
    slow = "SELECT count(*) FROM range(20_000_000) WHERE hash(range) > 0"
    assert db.sql(f"SELECT 1; {slow}", timeout=None).fetchall() == [(19_999_999,)]
    with pytest.raises(thalweg.Cancelled, match=r"timeout of 0\.01 "):
        db.sql(slow, timeout=0.01).fetchall()
    with pytest.raises(thalweg.Error, match="timeout must be a number of seconds"):
        db.sql(slow, timeout="1")


@pytest.mark.parametrize(
    "call",
    [
        lambda db: db.detach(5),
        lambda db: db.tables(5),
        lambda db: db.set(None, 1),
        lambda db: db.create_function(5, abs),
        lambda db: db.create_function("f", 5),
        lambda db: db.remove_function(None),
        lambda db: db.attach("f", "f.csv", filesystem=5),
        lambda db: db.sql("SELECT 1", pin=5),
        lambda db: db.sql("SELECT ?", [object()]),
        lambda db: db.sql("SELECT 1").write(5),
        lambda db: db.sql("SELECT 1").write("f.xlsx", sheets=1),
        lambda db: db.sql("SELECT 1").write("f.csv", format=5),
        lambda db: db.explain(5),
        lambda db: thalweg.connect(config=5),
        lambda db: thalweg.replay(5),
    ],
)
def test_a_wrong_argument_is_our_error(connect, call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(thalweg.Error):
        call(connect({}))


def test_a_full_disk_is_our_error_and_loses_nothing(tmp_path):
    path = tmp_path / "kept.duckdb"
    db = thalweg.connect(database=path)
    db.sql("CREATE TABLE kept AS SELECT 1")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) is signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, usual[1]))
    try:
        for sql in "CREATE TABLE t AS SELECT md5(range::TEXT) FROM range(2000000)", "FROM t":
            with pytest.raises(thalweg.Error):
                db.sql(sql)
        db.close()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    with thalweg.connect(database=path) as again:
        assert again.sql("FROM kept").fetchall() == [(1,)]


def test_a_session_keeps_only_its_recent_paths_and_native_queries(sqlite, connect, tmp_path):
    db = connect({"db": sqlite})

    def read(number):
        (path := tmp_path / f"{number}.csv").write_text(f"a\n{number}\n")
        return f"FROM '{path}' JOIN native('db', 'SELECT {number} AS a') USING (a)"

    def objects():
        counts = (f"(SELECT count(*) FROM duckdb_{k}())" for k in ("views", "tables", "schemas"))
        return db.sql(f"SELECT {', '.join(counts)}").fetchall()

    db.sql(f"CREATE VIEW first AS {read(0)}")
    unread = db.sql(read(1))
    kept = []
    for start in 2, 52:
        for number in range(start, start + 50):
            assert db.sql(read(number)).fetchall() == [(number,)]
        kept.append(objects())
    assert kept[0] == kept[1]
    assert db.sql("FROM first").fetchall() == [(0,)]
    assert unread.fetchall() == [(1,)]
    many = " UNION ALL ".join(f"FROM '{tmp_path}/{number}.csv'" for number in range(60))
    assert len(db.sql(many).fetchall()) == 60


WIDE = {
    "postgresql": "CREATE TABLE t AS SELECT g AS id, repeat('x', CASE WHEN g > 3000 THEN 1000000"
    " ELSE 1 END) AS s FROM generate_series(1, 3150) g",
    "mysql": "CREATE TABLE t AS SELECT seq AS id, repeat('x', if(seq > 3000, 1000000, 1)) AS s"
    " FROM seq_1_to_3150",
    "": "CREATE TABLE t (id INTEGER, s TEXT); WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n"
    " LIMIT 3150) INSERT INTO t SELECT i, printf('%.*c', iif(i > 3000, 1000000, 1), 'x') FROM n",
}


@pytest.mark.parametrize("sql", ["FROM db.t", "FROM db.t WHERE id > 3000 LIMIT 150"])
def test_large_values_arrive_a_few_at_a_time(database, connect, sql, monkeypatch):
    database.execute(WIDE[getattr(database, "scheme", "")])
    sizes, put = [], Spool.put
    monkeypatch.setattr(Spool, "put", lambda *call: sizes.append(call[1].nbytes) or put(*call))
    batches = [batch.nbytes for batch in connect({"db": database}).sql(sql).to_reader()]
    assert sum(batches) > 150_000_000
    assert max(sizes) < 40_000_000


def test_large_values_are_not_sent_as_keys(postgres, connect):
    postgres.load("t", pa.table({"s": [str(n) for n in range(50_000)]}), indexes=["s"])
    keys = pa.table({"s": ["7", *(str(n).ljust(1_000_000) for n in range(80))]})
    result = connect({"db": postgres, "k": keys}).sql("FROM db.t JOIN k USING (s)", pushdown="most")
    assert result.fetchall() == [("7",)]
    assert all(record.bytes < 1_000_000 for record in result.stats.transfers)
