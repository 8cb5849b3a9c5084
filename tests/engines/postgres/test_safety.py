"""Safe beside a production database: few rights, one snapshot, and nothing left behind."""

import os
import shutil
import signal
import subprocess
import threading
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from testbed.databases import ADMIN, ADMIN_PASSWORD, READER, READER_PASSWORD
from testbed.proxy import pgbouncer
from testbed.servers import SERVER_ACCOUNT, PostgresServer
from tests.safety.waiting import eventually
from thalweg.engines.interface import Request
from thalweg.errors import Cancelled, SourceError, StaleCatalog

ACCOUNTS = (
    "CREATE TABLE t AS SELECT g AS id, 10 AS amount FROM generate_series(1, 40000) g; ANALYZE"
)
# Streamed, in ranges, packed by pages, and in one pack.
EVERY_WAY = [{}, {"cost": 1}, {"cost": 1, "rows": 1e6}, {"rows": 1e3}]
ENDLESS = "SELECT generate_series(1, 1e15::int8) AS x"
SLEEP = "SELECT 1 AS x FROM pg_sleep(600)"


def states(database):
    ours = "application_name = 'thalweg' AND datname = current_database()"
    rows = database.execute(f"SELECT state FROM pg_stat_activity WHERE {ours}")
    return [state for (state,) in rows]


def settles(database):
    eventually(lambda: set(states(database)) <= {"idle"})


def totals(source, snapshot, scan):
    requests = [Request(scan, scan.columns[-1:], **details) for details in EVERY_WAY]
    with ThreadPoolExecutor(3) as threads:
        results = threads.map(lambda request: source.read(snapshot, request), requests)
        return [sum(amount for (amount,) in rows) for rows in results]


def total(source, name="t"):
    scan = source.scan(name)
    with source.begin(scan) as snapshot:
        (agreed,) = set(totals(source, snapshot, scan))
    return agreed


def setting(source, name):
    return source.rows(source.scan(source.native(f"SELECT current_setting('{name}', true)")))[0][0]


def first_part(snapshot, scan):
    return snapshot.fetch(Request(scan, scan.columns)).parts[0].batches()


def spawn(server, *command):
    user = SERVER_ACCOUNT if os.geteuid() == 0 else None
    return subprocess.Popen(command, user=user, cwd=server.folder, stderr=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def own_server():
    with PostgresServer() as server:
        server.create_database("shop").execute(ACCOUNTS)
        yield server


@pytest.mark.parametrize("count", [0, 200_000, 200_001])
def test_a_result_that_outgrows_its_one_pack_is_read_whole(postgres, source, count):
    postgres.execute(f"CREATE TABLE t AS SELECT g AS id FROM generate_series(1, {count}) g")
    assert source.rows(source.scan("t"), rows=1e3) == [(id + 1,) for id in range(count)]


def test_narrow_grants(postgres, open_source):
    postgres.execute(f"""{ACCOUNTS};
        CREATE TABLE split (LIKE t) PARTITION BY HASH (id);
        CREATE TABLE p0 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE p1 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO split TABLE t; CREATE MATERIALIZED VIEW kept AS TABLE t;
        CREATE TABLE tenants AS TABLE t; ALTER TABLE tenants ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON tenants USING (id <= current_setting('app.tenant')::int);
        REVOKE SELECT ON t, p0, p1 FROM reader; GRANT SELECT (amount) ON t TO reader; ANALYZE""")
    source = open_source(postgres.url, settings={"app.tenant": "30000"})
    assert [field.name for field in source.table("t").fields] == ["amount"]
    assert [total(source, name) for name in ("t", "split", "kept")] == [400_000] * 3
    assert total(source, "tenants") == 300_000
    with pytest.raises(SourceError, match=r"src\.p0 .* permission"):
        source.table("p0")
    settles(postgres)


def test_every_connection_reads_one_snapshot(postgres, source):
    postgres.execute(ACCOUNTS)
    scan = source.scan("t")
    with source.begin(scan) as snapshot:
        postgres.execute("UPDATE t SET amount = 11")
        held = snapshot.fetch(Request(scan, scan.columns, cost=1)).parts[0].batches()
        with closing(held):
            next(held)  # the first connection is now taken
            assert totals(source, snapshot, scan) == [400_000] * len(EVERY_WAY)
    assert total(source) == 440_000
    settles(postgres)


@pytest.mark.parametrize("limit", [1, 2])
def test_a_role_with_few_connections(postgres, open_source, limit):
    role = f"few_{uuid.uuid4().hex}"
    postgres.execute(f"""{ACCOUNTS};
        CREATE ROLE {role} LOGIN PASSWORD '{READER_PASSWORD}'
        CONNECTION LIMIT {limit} IN ROLE reader""")
    source = open_source(postgres.url.replace(READER, role, 1))
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(total, [source] * 3)) == [400_000] * 3


def test_a_waiting_change_of_table_blocks_no_part(postgres, source):
    postgres.execute(ACCOUNTS)
    scan = source.scan("t")
    with ThreadPoolExecutor() as threads, source.begin(scan) as snapshot:
        threads.submit(postgres.execute, "ALTER TABLE t ADD x int")
        eventually(lambda: postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert totals(source, snapshot, scan) == [400_000] * len(EVERY_WAY)


@pytest.mark.parametrize("grant", ["SELECT", "SELECT (id, amount)"])
def test_a_table_rewritten_meanwhile_is_not_found_empty(postgres, source, grant):
    postgres.execute(f"{ACCOUNTS}; REVOKE SELECT ON t FROM reader; GRANT {grant} ON t TO reader")
    scan = source.scan("t", "amount")
    with ThreadPoolExecutor() as threads, postgres.connect() as writer:
        writer.execute("BEGIN; TRUNCATE t; INSERT INTO t VALUES (1, 5)")
        reading = threads.submit(source.rows, scan)
        eventually(lambda: postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
        writer.execute("COMMIT")
        assert isinstance(reading.exception(), StaleCatalog) or reading.result() == [(5,)]
    assert total(source) == 5


def test_cancel_stops_the_server(postgres, source):
    scan = source.scan(source.native(SLEEP))
    with ThreadPoolExecutor() as threads, source.begin(scan) as snapshot:
        reading = threads.submit(list, first_part(snapshot, scan))
        eventually(lambda: "active" in states(postgres))
        snapshot.cancel()
        assert isinstance(reading.exception(30), Cancelled)
        with pytest.raises(Cancelled):
            list(first_part(snapshot, scan))
    settles(postgres)
    assert setting(source, "transaction_read_only") == "on"


def test_ctrl_c_interrupts_a_lookup_that_waits_for_a_lock(postgres, source):
    postgres.execute(ACCOUNTS)

    def interrupt():
        eventually(lambda: postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
        os.kill(os.getpid(), signal.SIGINT)

    with postgres.connect() as holder:
        holder.execute("BEGIN; LOCK t")
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            source.table("t")
        settles(postgres)
    assert total(source) == 400_000


def test_closing_a_part_stops_it_and_keeps_the_snapshot(postgres, open_source):
    postgres.execute(ACCOUNTS)
    source = open_source(postgres.url, max_connections=1)
    endless, scan = source.scan(source.native(ENDLESS)), source.scan("t")
    with source.begin(scan) as snapshot:
        postgres.execute("DELETE FROM t")
        with closing(first_part(snapshot, endless)) as batches:
            assert next(batches).nbytes < 8 << 20
        assert totals(source, snapshot, scan) == [400_000] * len(EVERY_WAY)
    settles(postgres)


def test_a_killed_server_gives_no_short_result(own_server, open_source):
    source = open_source(own_server.database("shop").url)
    assert total(source) == 400_000
    scan = source.scan(source.native(ENDLESS))
    with source.begin(scan) as snapshot, pytest.raises(SourceError, match="to src was lost"):
        batches = first_part(snapshot, scan)
        next(batches)
        own_server.kill()
        list(batches)
    with pytest.raises(SourceError, match="Cannot connect to src"):
        total(source)
    own_server.start()
    assert total(source) == 400_000


def test_connecting_times_out(own_server, open_source):
    os.kill(pid := own_server.pid, signal.SIGSTOP)
    try:
        with pytest.raises(SourceError, match="timeout"):
            open_source(own_server.database("shop").url, connect_timeout=1).table("t")
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_hot_standby(own_server, open_source):
    with closing(PostgresServer()) as standby:
        backup = own_server.program.with_name("pg_basebackup")
        options = ["-R", "--no-sync", "--checkpoint=fast", "-d", own_server.admin.admin_url]
        assert spawn(standby, backup, "-D", standby.data, *options).wait() == 0
        source = open_source(standby.start().database("shop").url)
        assert standby.admin.execute("SELECT pg_is_in_recovery()") == [(True,)]
        assert total(source) == 400_000


@pytest.mark.parametrize("size", [1, 3])
def test_behind_pgbouncer(postgres_server, postgres, open_source, size):
    postgres.execute(ACCOUNTS)
    with pgbouncer(postgres_server, postgres, size) as url:
        source = open_source(url, settings={"app.x": "1"}, time_zone="Asia/Tokyo")
        assert [total(source), total(source)] == [400_000] * 2
        assert [setting(source, "app.x"), setting(source, "TimeZone")] == ["1", "Asia/Tokyo"]
        assert not setting(open_source(url), "app.x")


def test_tls(own_server, open_source):
    url, certificate = own_server.database("shop").url, own_server.data / "server.crt"
    with pytest.raises(SourceError, match="does not support SSL"):
        open_source(f"{url}?sslmode=require").table("t")
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=127.0.0.1"
    files = ["-out", certificate, "-keyout", certificate.with_suffix(".key")]
    assert spawn(own_server, shutil.which("openssl"), *request.split(), *files).wait() == 0
    own_server.admin.execute("ALTER SYSTEM SET ssl = on")
    own_server.stop()
    own_server.start()
    source = open_source(f"{url}?sslmode=verify-full&sslrootcert={certificate}")
    secured = source.native("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    assert source.rows(source.scan(secured)) == [(True,)]


def test_password_files_and_variables(postgres, open_source, monkeypatch, tmp_path):
    url = postgres.url.replace(f":{READER_PASSWORD}", "")
    (file := tmp_path / "pgpass").write_text(f"*:*:*:{READER}:{READER_PASSWORD}\n")
    file.chmod(0o600)
    monkeypatch.setenv("PGPASSFILE", str(file))
    assert setting(open_source(url), "session_authorization") == READER
    variables = {"HOST": "127.0.0.1", "PORT": postgres.port, "DATABASE": postgres.name}
    for name, value in (variables | {"USER": ADMIN, "PASSWORD": ADMIN_PASSWORD}).items():
        monkeypatch.setenv(f"PG{name}", str(value))
    assert setting(open_source("postgres://"), "session_authorization") == ADMIN


def test_passwords_work_unescaped_and_are_never_shown(postgres, open_source):
    role, password = f"odd_{uuid.uuid4().hex}", "sEcr@t:/?#%zz Tail"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
    server = f"127.0.0.1:{postgres.port}/{postgres.name}"
    simple = password.replace("@t:/", "%40t:/")
    assert setting(open_source(f"postgresql://{role}:{simple}@{server}"), "role") == "none"
    for url in [
        f"postgresql://{READER}:{simple}@{server}",
        f"postgresql://{READER}:sEcr@Tail@{server}",
        f"postgresql://{READER}:{simple}@[127.0.0.1",
        f"postgresql://{READER}:{simple}@{server}?nonsense",
        f"postgresql://{READER}@{server}?password=sEcr%zzTail",
    ]:
        with pytest.raises(SourceError, match=r"Cannot connect to src|src: .*the URL") as raised:
            open_source(url).table("t")
        shown = "".join(traceback.format_exception(raised.value))
        assert "sEcr" not in shown and "Tail" not in shown and not raised.value.__context__
