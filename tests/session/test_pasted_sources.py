"""A database's address works in the forms in which other programs write it."""

import os
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest

import thalweg
from testbed.databases import READER, READER_PASSWORD
from thalweg.engines.mysql.driver.address import parse
from thalweg.engines.postgres.driver.address import Address

SECRET = "hunter2"
LOGIN = f"user={READER}&password={READER_PASSWORD}"
KEYWORDS = (
    f"host=127.0.0.1 port={{port}} dbname={{name}} user={READER} password='{READER_PASSWORD}'"
)
AT = f"{READER}:{READER_PASSWORD}@127.0.0.1:{{port}}/{{name}}"


def read(source, sql="FROM s.t"):
    with thalweg.connect({"s": source}) as db:
        return db.sql(sql).fetchall()


def filled(form, database):
    database.execute("CREATE TABLE t AS SELECT 1 AS n")
    return form.format(port=database.port, name=database.name)


@pytest.mark.parametrize(
    "form",
    [
        KEYWORDS,
        f" sslmode = prefer {KEYWORDS} options='-c geqo=off'",
        f"jdbc:postgresql://127.0.0.1:{{port}}/{{name}}?{LOGIN}&ssl=false&ApplicationName=a@b"
        "&prepareThreshold=0&targetServerType=master&options=-c+geqo=off",
        f"postgresql+psycopg2://{AT}?options=-c+geqo%3Doff",
        f"postgresql+psycopg2://{READER}:{READER_PASSWORD}@/{{name}}?host=127.0.0.1:{{port}}",
        f" \tpostgresql://{AT} ",
        f"postgresql+asyncpg://{AT}?ssl=prefer&prepared_statement_cache_size=0",
        f"postgresql://{AT}?schema=public&connection_limit=5&pgbouncer=true",
    ],
)
def test_postgres(postgres, form, tmp_path):
    location = filled(form, postgres)
    assert read(location) == [(1,)]
    (tmp_path / "thalweg.toml").write_text(f'[sources]\ns = "{location}"')
    with thalweg.connect(config=tmp_path / "thalweg.toml") as db:
        db.sql("ATTACH '{}' AS again (TYPE postgres)".format(location.replace("'", "''")))
        assert db.sql("FROM s.t, again.t").fetchall() == [(1, 1)]


@pytest.mark.parametrize(
    "form",
    [
        f"jdbc:mysql://127.0.0.1:{{port}}/{{name}}?{LOGIN}&useSSL=false&serverTimezone=UTC"
        "&allowPublicKeyRetrieval=true&useUnicode=true&characterEncoding=UTF-8&tinyInt1isBit=false",
        f"jdbc:mariadb://127.0.0.1:{{port}}/{{name}}?{LOGIN}&sslMode=disable&connectTimeout=5000",
        f"mysql+pymysql://{AT}?charset=utf8mb4",
        f"\n mysql://{AT}\r\n",
    ],
)
def test_mysql(mysql, form):
    assert read(filled(form, mysql)) == [(1,)]


def test_each_of_sqlalchemys_hosts_has_its_own_port():
    url = Address("s", "postgresql+psycopg://me@/shop?host=a:1&host=[::1]:2&host=c", 1).url
    options = dict(parse_qsl(urlsplit(url).query))
    assert (options["host"], options["port"]) == ("a,::1,c", "1,2,")


@pytest.mark.parametrize(
    "form", ["jdbc:sqlite:{}", "jdbc:sqlite:file:{}?mode=ro", "sqlite+pysqlite:///{}"]
)
def test_sqlite(tmp_path, form):
    with closing(sqlite3.connect(tmp_path / "app")) as file:
        file.execute("CREATE TABLE t AS SELECT 1 AS n")
    assert read(form.format(tmp_path / "app")) == [(1,)]


def test_the_command_line_and_a_variable_among_keywords(postgres, tmp_path):
    location = filled(KEYWORDS, postgres)
    (tmp_path / "thalweg.toml").write_text(
        f'[sources]\np = "application_name=${{WHO}} options=${{UNSET:-}} {location}"'
    )
    sql = "FROM s.t, native('p', 'SELECT current_setting(''application_name'')')"
    command = [
        sys.executable,
        "-c",
        "from thalweg.cli import main; main()",
        "query",
        "-s",
        f"s={location}",
        sql,
    ]
    environment = os.environ | {"WHO": "it's a \\"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "it's a \\" in done.stdout, done.stderr


@pytest.mark.parametrize("option", ["schema=App", 'currentSchema="App",public'])
def test_a_urls_schema_is_searched_first(postgres, option):
    url = filled(f"postgresql://{AT}?{option}", postgres)
    postgres.execute("""
        CREATE SCHEMA "App"; CREATE TABLE "App".t AS SELECT 2 AS n;
        GRANT USAGE ON SCHEMA "App" TO PUBLIC; GRANT SELECT ON "App".t TO PUBLIC""")
    assert read(url) == [(2,)]
    assert read(thalweg.Database(url, settings={"search_path": "public"})) == [(1,)]


def test_a_sqlalchemy_url_object(postgres):
    url = filled(f"postgresql://{AT}?options=-c+geqo%3Doff", postgres)

    class URL:
        def render_as_string(self, hide_password=True):
            return url.replace(READER_PASSWORD, "***") if hide_password else url

    assert read(URL()) == read(thalweg.Database(URL())) == [(1,)]


@pytest.mark.parametrize("path", ["host=web1", "host=web1/*.csv", "host=*/a.csv"])
def test_a_partitions_folder_is_no_server(tmp_path, monkeypatch, path):
    (tmp_path / "host=web1").mkdir()
    (tmp_path / "host=web1" / "a.csv").write_text("n\n1\n")
    (tmp_path / "thalweg.toml").write_text(f'[sources]\ns = "{path}"')
    with thalweg.connect(config=tmp_path / "thalweg.toml") as db:
        assert db.sources == {"s": "file"}
    monkeypatch.chdir(tmp_path)
    assert read(path, "SELECT n FROM s") == [(1,)]


@pytest.mark.parametrize(
    ("url", "mode"),
    [
        ("jdbc:postgresql://db/shop?ssl=true", "verify-full"),
        ("jdbc:postgresql:shop?ssl", "verify-full"),
        (
            "jdbc:postgresql:/?ssl&sslfactory=org.postgresql.ssl.NonValidatingFactory",
            "require",
        ),
        ("jdbc:postgresql://db/shop?sslmode=verify-ca&ssl=true", "verify-ca"),
        ("postgresql+asyncpg://db/shop?ssl=verify-full", "verify-full"),
        ("postgresql://db/shop?ssl=true", "require"),
    ],
)
def test_postgres_tls_is_as_strict_as_the_urls_own_driver(url, mode):
    assert dict(parse_qsl(urlsplit(Address("s", url, 1).url).query))["sslmode"] == mode


@pytest.mark.parametrize(
    ("rest", "required", "checks_host"),
    [
        ("mysql://db/crm?useSSL=true", False, False),
        ("mysql://db/crm?useSSL=true&requireSSL=true", True, False),
        ("mysql://db/crm?sslMode=VERIFY_IDENTITY&useSSL=false", True, True),
        ("mariadb://db/crm?useSsl=true", True, True),
        ("mariadb://db/crm?useSsl=true&trustServerCertificate=true", True, False),
        ("mariadb://db/crm?sslMode=verify-full", True, True),
    ],
)
def test_mysql_tls_is_as_strict_as_the_urls_own_driver(rest, required, checks_host):
    address = parse("s", f"jdbc:{rest}&password=a@b#c")
    assert (address.tls_required, address.tls.check_hostname) == (required, checks_host)
    assert address.password == "a@b#c"


@pytest.mark.parametrize(
    ("form", "advice"),
    [
        ("{keywords} password=my {secret}", "password='a secret'"),
        ("{keywords} password='{secret}", "password='a secret'"),
        ("{keywords} database=crm password={secret}", "dbname=shop"),
        ("{keywords} port=1;password={secret}", "spaces between"),
        ("{keywords} user= password={secret}", "Cannot connect"),
        ("{keywords} dbname=absent password={secret}", "Cannot connect"),
        ("jdbc:postgresql://{server}?password=a&{secret}", "option 2 of the URL"),
        ("jdbc:postgresql://{server}?currentSchema=a password={secret}", "search_path"),
        ("jdbc:postgresql://{server}?user=me;password={secret}", "Cannot connect"),
        ("jdbc:postgresql://{server};password={secret}", "Cannot connect"),
        ("jdbc:mysql://{server}?trustCertificateKeyStorePassword={secret}", "ssl-ca"),
        ("jdbc:mysql:replication://{server}?password={secret}", "mysql://user:password@host"),
        ("jdbc:sqlite:absent.db?password={secret}", "no such SQLite file"),
    ],
)
def test_an_error_says_what_to_write_and_holds_no_password(postgres, form, advice):
    server = f"127.0.0.1:{postgres.port}/{postgres.name}"
    location = form.format(keywords=filled(KEYWORDS, postgres), server=server, secret=SECRET)
    with pytest.raises(thalweg.Error, match=advice) as raised:
        read(location)
    printed = "".join(traceback.format_exception(raised.value))
    assert SECRET not in printed + repr(thalweg.Database(location))
