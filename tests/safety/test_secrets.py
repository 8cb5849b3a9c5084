"""No spelling of a password reaches an error, its traceback, the log or a `repr`."""

import logging
import socket
import traceback

import pytest

import thalweg
from testbed.databases import READER, READER_PASSWORD
from thalweg.session.sql_text.secret_spans import without_secrets

SECRET = "hunter2"
MISTYPED = [
    f"postgres:/me:{SECRET}@db/shop",
    f"postgres:/me:{SECRET}@db/shop.db",
    f"postgres:/me:{SECRET}@db/shop.csv",
    f"me:{SECRET}@db/shop",
    f"Host=db;Username=me;Password={SECRET}",
    f"sslmode=require password={SECRET}",
    f"jdbc:postgres://db/shop?user=me&password={SECRET}",
    f"mssql://me@corp:{SECRET}@db/shop",
    f"sqlite:///absent.db?key={SECRET}",
    f"mysql -u reader -p{SECRET} shop",
    f"/usr/bin/mysql --user reader --password {SECRET} shop.db",
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def refusal(caplog):
    """The message with which an action fails, once all else that it shows is found clean."""

    def refusal(action):
        with caplog.at_level(logging.DEBUG, "thalweg"), pytest.raises(thalweg.Error) as raised:
            action()
        printed = "".join(traceback.format_exception(raised.value))
        assert SECRET not in (printed + repr(raised.value) + caplog.text).lower()
        return str(raised.value)

    return refusal


@pytest.mark.parametrize("location", MISTYPED)
def test_a_mistyped_address_is_not_repeated_wherever_it_is_given(connect, refusal, location):
    db = connect({})
    refusal(lambda: db.attach("shop", location))
    refusal(lambda: db.attach("shop", thalweg.Database(location)))
    refusal(lambda: db.attach("shop", thalweg.File([location])))
    refusal(lambda: db.attach("shop", "a.csv", **{location: 1}))
    refusal(lambda: db.detach(location))
    refusal(lambda: db.tables(location))
    refusal(lambda: db.sql("FROM read_csv(?)", [location]).fetchall())
    refusal(lambda: db.sql("SELECT 1", pin=location))
    refusal(lambda: db.sql("SELECT 1", pushdown=location))
    refusal(lambda: db.set(location, 1))
    refusal(lambda: db.set("threads", location))
    refusal(lambda: db.set("time_zone", location))
    refusal(lambda: thalweg.replay(location))
    refusal(lambda: thalweg.connect(**{location: 1}))
    assert "comes first" in refusal(lambda: db.attach(location, "shop"))
    for option in ("database", "config", "temp_directory", "time_zone", "memory_limit", "pushdown"):
        refusal(lambda option=option: thalweg.connect(**{option: location}))
    assert SECRET not in repr([thalweg.Database(location), thalweg.File([location]), db])


@pytest.mark.parametrize("location", MISTYPED)
@pytest.mark.parametrize(
    "sql",
    [
        "{}",
        "ATTACH '{}'",
        "ATTACH '{}' AS x; FROM x",
        "ATTACH {} AS x",
        "FROM '{}'",
        'FROM "{}"',
        "FROM range(3), '{}.parquet'",
        "FROM read_csv(['{}'])",
        "FROM postgres_scan('{}', 'public', 't')",
        "FROM native('{}', 'SELECT 1')",
        "DESCRIBE '{}'",
        "DETACH '{}'",
        "CREATE VIEW v AS FROM '{}'",
        "CREATE TABLE t (a INT); COPY t FROM '{}'",
        "SELECT absent; ATTACH '{}' AS x",
        "SELECT absent -- ATTACH '{}'",
        "SELECT 1 AS a ATTACH '{}' AS x",
    ],
)
def test_a_mistyped_address_in_sql(connect, refusal, sql, location):
    script = sql.format(location)
    assert SECRET not in without_secrets(script)
    refusal(lambda: connect({}).sql(script).fetchall())


@pytest.mark.parametrize(
    "sql",
    [
        "{}",
        "password={}",
        "ATTACH 'a.csv' AS x (password '{}')",
        "ATTACH 'a.csv' AS x (password {}",
        "ATTACH 'a.csv' AS x (TYPE csv password '{}')",
        "ATTACH 'a.csv' AS x (storage_options {{secret_key: '{}'}})",
        "ATTACH 'mysql://me:it's{}@db/crm' AS x",
        "ATACH 'a.csv' AS x (password '{}')",
        "SET s3_secret_access_key = '{}'",
        "SET s3_secret_access_key $${}$$",
        "CREATE OR REPLACE PERSISTENT SECRET (TYPE s3, SECRET '{}')",
        "CREATE SECRET (TYPE s3, SECRET 'a' {})",
        "ALTER USER me PASSWORD '{}'",
        "PRAGMA add_parquet_key('k', '{}')",
        "FROM read_csv('a.csv', password = '{}')",
        "FROM read_parquet('a.parquet', storage_options := {{'secret_key': '{}'}})",
        "FROM read_csv('a.csv', header = true password = '{}')",
        "SELECT 1 LIMIT 1\nSET s3_secret_access_key = '{}'",
        "SELECT 1\nATTACH DATABASE 'host=db password={}' AS x",
        "SELECT 1\nATTACH OR REPLACE 'host=db password={}' AS x",
        "FROM mssql://me:{}@db/shop",
        "COPY (SELECT 1) TO 'a.csv' (FORMAT csv, password '{}')",
        "COPY (SELECT 1) TO 'a.csv' CREDENTIALS '{}'",
        "COPY (SELECT 1) TO 'ftp://me:{}@db/a.csv'",
    ],
)
def test_a_plain_password_in_sql(connect, refusal, sql):
    script = sql.format(SECRET)
    assert SECRET not in without_secrets(script)
    refusal(lambda: connect({}).sql(script).fetchall())


@pytest.mark.parametrize(
    "sql",
    [
        "ATTACH 'data/orders 2024.csv' AS orders (delimiter ';', types {'id': 'INT'});",
        "ATTACH OR REPLACE 's3://lake/*.parquet' AS lake; DETACH lake",
        "SELECT 'a@b.c', extract(hour FROM TIME '10:00') FROM t WHERE u = 'https://x/?a=b' -- why",
        "FROM a JOIN b ON a.mail = 'a@b.c' WHERE a.x IS DISTINCT FROM 'k=v'",
        "FROM read_csv('a.csv', delim = ';', dateformat = '%d/%m/%Y', columns = {'a': 'INT'})",
        "FROM native('shop', 'SELECT a FROM t WHERE b = ''c:d''')",
        "FROM (VALUES ('a=b')), unnest(['c:d']), (SELECT 'e@f')",
        "UPDATE t SET mail = 'a@b.c'; INSERT INTO t VALUES ('k=v')",
        "INSERT INTO t VALUES (1) ON CONFLICT DO UPDATE SET mail = 'a@b.c'",
        "ALTER TABLE t ALTER mail SET DEFAULT 'a@b.c'",
        "CREATE OR REPLACE TEMP TABLE t AS SELECT 'k=v'",
        "COPY (SELECT 'k=v') TO 'out.csv' (FORMAT csv, HEADER, DELIMITER ';')",
        "EXPLAIN ANALYZE SELECT 'k=v'; SET TimeZone = 'Asia/Tokyo'",
    ],
)
def test_ordinary_sql_is_kept_whole(sql):
    assert without_secrets(sql) == sql


def test_an_ordinary_path_is_named_and_an_address_gets_advice(connect, refusal, tmp_path):
    db = connect({})
    (tmp_path / "me@corp").mkdir()
    assert "orders.csv" in refusal(lambda: db.attach("orders", "orders.csv"))
    assert "q1 - sales-eu.csv" in refusal(lambda: db.attach("sales", "q1 - sales-eu.csv"))
    assert "me@corp/orders.csv" in refusal(lambda: db.sql("FROM 'me@corp/orders.csv'"))
    assert "as a URL: postgresql://" in refusal(lambda: db.attach("shop", MISTYPED[0]))
    assert "ATTACH 'url or path'" in refusal(lambda: db.sql(MISTYPED[0]))


def test_marks_stay_under_their_word_after_a_mask(connect, refusal):
    sql = f"ATTACH 'mssql://me:{SECRET}@db/shop' AS x; SELEC 1"
    *_, excerpt, marks = refusal(lambda: connect({}).sql(sql)).split("\n")
    assert excerpt[marks.index("^") : len(marks)] == "SELEC"


def test_a_view_of_a_project(refusal, tmp_path):
    (tmp_path / "thalweg.toml").write_text(f"[views]\nv = \"FROM '{MISTYPED[0]}'\"")
    with thalweg.connect(config="thalweg.toml") as db:
        assert "views.v" in refusal(lambda: db.sql("FROM v"))


def test_a_repr_shows_only_the_scheme():
    assert repr(thalweg.Database("postgresql://db/shop")) == "Database('postgresql://***')"
    assert repr(thalweg.File(["s3://lake/a", "b.csv"])) == "File(['s3://***', 'b.csv'])"


@pytest.mark.parametrize(
    "rest",
    [
        "{login}@{server}/{database};Password={secret}",
        "{login}@{server}/{database}%20password={secret}",
        "{login}@{server}/{database};Password={secret}" + "x" * 200,
        "{login}@{server}/{database}?sslmode=require password={secret}",
        "{login}@{server}/{database}?sslmode=require%20password%3D{secret}",
        "{login}@{server}/{database}?options=-cgeqo%3Don%20password%3D{secret}",
        "{login}@{server}/{database}?{secret}=1",
        "{login}@{server};Password={secret}/{database}",
        "{login}@127.0.0.1;Password={secret}/{database}",
        "{user}:{secret}/{database}",
        "{user}:a@{secret}/b@{server}/{database}",
        "{user}@corp:{secret}@{server}/{database}",
        "{user};Password={secret}@{server}/{database}",
        "{user}%3A{secret}@{server}/{database}",
    ],
)
def test_a_password_in_the_wrong_part_of_a_url(server, connect, refusal, rest):
    parts = {"user": READER, "login": f"{READER}:{READER_PASSWORD}", "secret": SECRET}
    parts |= {"server": f"127.0.0.1:{server.port}", "database": server.name}
    url = f"{server.scheme}://{rest.format(**parts)}"
    assert "shop" in refusal(lambda: connect({"shop": url}).tables())


def test_a_plain_database_is_still_named(server, connect, refusal):
    url = server.url.replace(server.name, "absent")
    assert "absent" in refusal(lambda: connect({"shop": url}).tables())


def test_an_at_sign_in_a_postgres_option_is_not_the_end_of_a_login(postgres, connect):
    login = f"user={READER}&password={READER_PASSWORD}&dbname={postgres.name}"
    url = f"postgresql://127.0.0.1:{postgres.port}?{login}&application_name=a@b"
    native = "FROM native('pg', 'SELECT current_setting(''application_name'')')"
    assert connect({"pg": url}).sql(native).fetchall() == [("a@b",)]


@pytest.mark.parametrize(
    "rest", ["{}@{}", "{1};password={0}", "{1}/;Password={0}", "{1}/;a={0}%0A"]
)
def test_a_malformed_spark_url(connect, refusal, rest):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        url = "sc://" + rest.format(SECRET, f"127.0.0.1:{ours.getsockname()[1]}")
        assert "sc://host:port" in refusal(lambda: connect({"lake": url}))


@pytest.mark.parametrize(
    "command",
    [
        f"sqlplus scott/{SECRET}",
        f"/usr/bin/sqlplus scott/{SECRET} as sysdba",
        f"sqlldr scott/{SECRET} load.ctl",
        f"isql shop me {SECRET}",
        f"sqlcmd /U me /P {SECRET}",
    ],
)
def test_a_command_of_plain_words_is_not_repeated(connect, refusal, command):
    db = connect({})
    for source in (command, thalweg.Database(command), thalweg.File([command])):
        refusal(lambda source=source: db.attach("shop", source))
        assert isinstance(source, str) or SECRET not in repr(source)
    for sql in ("ATTACH '{}'", "ATTACH '{}' AS x; FROM x"):
        refusal(lambda sql=sql: db.sql(sql.format(command)).fetchall())


@pytest.mark.parametrize("path", ["data/slaes", "Q1 reports/sales 2026.csv", "My Files/slaes"])
def test_a_mistyped_path_is_repeated(connect, tmp_path, path):
    (tmp_path / "My Files").mkdir()
    with pytest.raises(thalweg.SourceError, match=f"no file matches .*{path}"):
        connect({}).attach("sales", path)
