import pytest

from thalweg.engines.duckdb import LocalEngine


@pytest.fixture
def engine():
    engine = LocalEngine(time_zone="UTC", threads=2)
    yield engine
    engine.close()


@pytest.fixture
def load(engine):
    """Attach a source as `t`, and give its column types and its rows."""

    def load(source, **options):
        engine.attach("t", source, **options)
        table = engine.table("t")
        rows = engine.cursor([table]).execute("FROM t").fetchall()
        assert table.rows == len(rows)
        return {field.name: field.type.name for field in table.fields}, rows

    return load


@pytest.fixture
def write(tmp_path):
    def write(content, name="file.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
