import pytest

import thalweg
from testbed.databases import READER, READER_PASSWORD

PROJECT = """
[options]
time_zone = "${THALWEG_TEST_ZONE:-Asia/Tokyo}"
database = "work.duckdb"

[sources]
people = "people.csv"
absent = "absent.sqlite"

[sources.shop]
location = "shop.sqlite"
max_connections = 2
types = { "orders.customer" = "INTEGER" }

[views]
named = "SELECT name, customer FROM first JOIN people USING (id)"
first = "FROM shop.orders WHERE id = 1"
broken = "FROM absent.things"
"""


@pytest.fixture
def project(shop_sources, tmp_path):
    def connect(text, *sources, **options):
        (tmp_path / "thalweg.toml").write_text(text)
        return thalweg.connect(*sources, config=tmp_path / "thalweg.toml", **options)

    return connect


def test_a_project_names_sources_views_and_options(project, tmp_path):
    with project(PROJECT) as db:
        result = db.sql("FROM named")
        assert (result.fetchall(), result.types) == ([("Ada", 1)], ["VARCHAR", "INTEGER"])
        assert db.options.time_zone == "Asia/Tokyo"
        with pytest.raises(thalweg.SourceError, match=r"thalweg\.toml: views\.broken: "):
            db.sql("FROM broken")
        db.sql("DROP VIEW broken; DETACH absent")
        assert db.tables() == ["first", "named", "people", "shop.orders"]
    assert (tmp_path / "work.duckdb").exists()


def test_arguments_prevail(project, tmp_path):
    (tmp_path / "other.csv").write_text("id,name\n1,Edsger\n")
    with project(PROJECT, {"people": tmp_path / "other.csv"}, time_zone="UTC") as db:
        assert db.sql("SELECT name FROM named").fetchall() == [("Edsger",)]
        assert db.sql("SHOW TimeZone").fetchall() == [("UTC",)]


def test_a_password_comes_from_the_environment_as_it_is(project, postgres, monkeypatch):
    password = "p@ss/w:rd#%41"
    role = f"{READER}_{postgres.name}"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
    monkeypatch.setenv("THALWEG_TEST_PASSWORD", password)
    url = postgres.url.replace(f"{READER}:{READER_PASSWORD}", role + ":${THALWEG_TEST_PASSWORD}")
    with project(f'[sources]\npg = "{url}"') as db:
        assert db.sql("FROM native('pg', 'SELECT current_user::text')").fetchall() == [(role,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sources\n", "line 1"),
        ("[source]\na = 'a.csv'", "source: There is no such section. Did you mean sources"),
        ("views = 1", "views: It must be a section"),
        ("[options]\ntime_out = 1", "options.time_out: .* Did you mean timeout"),
        ("[options]\nthreads = 'two'", "options.threads: threads must be a whole number"),
        ("[options]\ntime_zone = 'Nowhere'", "options.time_zone: .*Nowhere"),
        ("[options]\nmemory_limit = 'lots'", "options.memory_limit: "),
        ("[options]\nrules = ['a']", "options.rules: .*Python"),
        ("[sources]\na = 1", "sources.a: It needs a URL"),
        ("[sources]\na = '${THALWEG_UNSET}'", "sources.a: .* THALWEG_UNSET is not set"),
        ("[sources.a]\nlocation = 'a.db'\nmax_connection = 1", "sources.a: .* max_connections"),
        ("[sources.a]\nlocation = 'a.csv'\ndelimiter = 1", "sources.a: .* delimiter must be"),
        ("[views]\nv = 'DROP TABLE t'", "views.v: It must be one query"),
        ("[views]\nv = 'SELEC 1'", "views.v: .*syntax error"),
    ],
)
def test_a_mistake_is_reported_with_its_key(project, text, message):
    with pytest.raises(thalweg.Error, match=rf"thalweg\.toml: .*{message}"):
        project(text)


def test_views_that_read_each_other(project):
    views = "[views]\na = 'FROM b'\nb = 'FROM a'"
    with project(views) as db, pytest.raises(thalweg.QueryError, match="view a reads itself"):
        db.sql("FROM a")
