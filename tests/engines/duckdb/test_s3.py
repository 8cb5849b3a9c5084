"""Against an S3 server on loopback. Every client is told its endpoint, region and credentials."""

import io
import threading
from datetime import date

import pyarrow as pa
import pyarrow.fs as fs
import pyarrow.parquet as pq
import pytest
from moto.server import create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server

from thalweg import SourceError
from thalweg.engines.duckdb.files.storage import version_stamps

SECRET = "dummy-secret"


class QuietHandler(WSGIRequestHandler):
    def log(self, *args):
        pass


class Server:
    def __init__(self):
        self.fetched = []  # the path and size of each response to a GET
        self._app = create_backend_app("s3")
        self.http = make_server("127.0.0.1", 0, self._serve, True, request_handler=QuietHandler)
        self.options = {
            "endpoint_override": f"http://127.0.0.1:{self.http.server_port}",
            "access_key": "dummy",
            "secret_key": SECRET,
            "region": "us-east-1",
        }
        self.files = fs.S3FileSystem(**self.options, allow_bucket_creation=True)

    def _serve(self, environ, respond):
        body = b"".join(self._app(environ, respond))
        if environ["REQUEST_METHOD"] == "GET":
            self.fetched.append((environ["PATH_INFO"], len(body)))
        return [body]

    def put(self, path, content):
        if isinstance(content, pa.Table):
            pq.write_table(content, buffer := io.BytesIO())
            content = buffer.getvalue()
        with self.files.open_output_stream(path, compression=None) as out:
            out.write(content)


@pytest.fixture(scope="module")
def s3():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = Server()
        threading.Thread(target=server.http.serve_forever, args=(0.01,), daemon=True).start()
        server.files.create_dir("lake")
        yield server
        server.http.shutdown()


def test_columns_and_partitions_are_pruned(engine, s3):
    rows = pa.table({"n": [1] * 20_000, "note": [f"{n * 2654435761:x}" * 4 for n in range(20_000)]})
    for year in 2025, 2026:
        s3.put(f"lake/sales/year={year}/zip=01067/part.parquet", rows)
    s3.put("lake/sales/_SUCCESS", b"")
    engine.attach("t", "s3://lake/sales", storage_options=s3.options)
    engine.table("t")

    def fetch(columns):
        s3.fetched.clear()
        found = engine.cursor().execute(f"SELECT {columns} FROM t WHERE year = 2026").fetchall()
        assert {path.split("/")[3] for path, _ in s3.fetched} == {"year=2026"}
        return found, sum(size for _, size in s3.fetched)

    found, narrow = fetch("sum(n), min(zip)")
    assert found == [(20_000, "01067")]
    assert 3 * narrow < fetch("max(note)")[1]


def test_globs_unite_by_name_and_notice_new_files(engine, load, s3):
    s3.put("lake/glob/a.parquet", pa.table({"x": [1]}))
    s3.put("lake/glob/deeper/c.parquet", pa.table({"x": [3]}))
    assert load("s3://lake/glob/*.parquet", storage_options=s3.options)[1] == [(1,)]
    s3.put("lake/glob/b.parquet", pa.table({"y": ["new"], "x": [2.5]}))
    assert engine.table("t").rows == 2
    assert engine.cursor().execute("FROM t ORDER BY x").fetchall() == [(1, None), (2.5, "new")]
    assert len(load("s3://lake/glob/**/*.parquet", filesystem=s3.files)[1]) == 3


def test_text_files_are_read_as_on_disk(load, s3):
    s3.put("lake/text/my file.csv", "Title\nzip;day\n01067;25.03.2026\n".encode("utf-16"))
    _, rows = load("s3://lake/text/my file.csv", storage_options=s3.options)
    assert rows == [("01067", date(2026, 3, 25))]


def test_errors_name_the_cause_and_no_secret(engine, s3):
    for url, options, message in [
        ("s3://lake/missing.parquet", s3.options, "no file matches s3://lake/missing.parquet"),
        (f"s3://dummy:{SECRET}@lake/a.parquet", s3.options, "storage_options="),
        (f"s3://dummy:a/{SECRET}@lake/a.parquet", s3.options, "storage_options="),
        ("s3://lake/a.parquet", {**s3.options, "secret": SECRET}, "wrong storage_options"),
        ("ftp://127.0.0.1/a.parquet", s3.options, "filesystem="),
    ]:
        with pytest.raises(SourceError, match=message) as raised:
            engine.attach("t", url, storage_options=options)
        assert SECRET not in str(raised.value)


def test_an_fsspec_file_system(load):
    from fsspec.implementations.memory import MemoryFileSystem

    files = MemoryFileSystem()
    with files.open("/bucket/k=1/a.parquet", "wb") as out:
        pq.write_table(pa.table({"x": [7]}), out)
    assert load("memory:///bucket", filesystem=files)[1] == [(7, 1)]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_rewrite_of_the_same_size_is_seen_at_once(engine, s3, name, monkeypatch):
    monkeypatch.delattr(version_stamps, "file_digest")  # the ETag tells
    for n in range(4):
        s3.put(f"lake/racy/{name}", f"n\n{n}\n".encode() if "csv" in name else pa.table({"n": [n]}))
        if n == 0:
            engine.attach("t", f"s3://lake/racy/{name}", storage_options=s3.options)
        assert engine.table("t") is engine.table("t")
        assert engine.cursor().execute(f"FROM t WHERE n = {n}").fetchall() == [(n,)]


def test_a_rewrite_in_a_file_system_that_gives_arrow_no_times(engine):
    from fsspec.implementations.memory import MemoryFileSystem

    files = MemoryFileSystem()
    for n in range(2):
        files.pipe("/racy/a.csv", f"n\n{n}\n".encode())
        if n == 0:
            engine.attach("t", "memory:///racy", filesystem=files)
        assert engine.table("t") is engine.table("t")
        assert engine.cursor().execute("FROM t").fetchall() == [(n,)]


def test_an_old_object_is_known_by_its_listing(engine, s3, monkeypatch):
    s3.put("lake/old/a.csv", b"n\n1\n")
    later = version_stamps.time_ns() + 60 * 10**9
    monkeypatch.setattr(version_stamps, "time_ns", lambda: later)
    monkeypatch.delattr(version_stamps.Stamps, "_contents")
    engine.attach("t", "s3://lake/old/a.csv", storage_options=s3.options)
    assert engine.table("t") is engine.table("t")
