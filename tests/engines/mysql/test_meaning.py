"""Numbers stay numbers, and URLs work as SQLAlchemy's users write them."""

from decimal import Decimal

import pytest

import thalweg
from tests.engines.fragments import engine_of
from thalweg.engines.mysql.driver.address import parse


def test_a_wide_decimal_is_a_number(mysql, connect):
    mysql.execute(
        "CREATE TABLE t (x DECIMAL(65,30), y DECIMAL(30,2)); CREATE VIEW v AS SELECT * FROM t;"
        "INSERT INTO t VALUES (7.25, 1), (3000000000, 2), (45, 0.5), (NULL, 0);"
        "CREATE VIEW sums AS SELECT sum(y) AS total FROM t"
    )
    db = connect(mysql.url)
    for table in "src.t", "src.v", "native('src', 'SELECT * FROM t')":
        result = db.sql(f"SELECT min(x), max(x * x) FROM {table} WHERE x > 7")
        assert result.fetchall() == [(Decimal("7.25"), 9 * 10**18)]
    assert db.sql("FROM src.sums").fetchall() == [(Decimal("3.5"),)]


PRISMA = "CREATE TABLE t (x DECIMAL(65,30), q INT); CREATE VIEW v AS SELECT * FROM t;"
WAYS_TO_READ = "src.t", "src.v", "native('src', 'SELECT * FROM t')"


@pytest.mark.parametrize("value", ["0.30000000000000004", "1" + "0" * 30])
def test_a_wide_decimal_gets_a_scale_that_holds_its_values(mysql, connect, value):
    mysql.execute(f"{PRISMA} INSERT INTO t (x) VALUES (9.5), (1200), ({value}), (NULL)")
    db = connect(mysql.url)
    sampled = db.sql("DESCRIBE src.t").fetchall()[0][1]
    for table in WAYS_TO_READ:
        result = db.sql(f"SELECT x FROM {table}")
        assert result.types == [sampled]
        assert set(result.fetchall()) == {(Decimal("9.5"),), (1200,), (Decimal(value),), (None,)}


def test_a_wide_decimal_is_never_rounded(mysql, connect):
    value = f"{'1' * 10}.{'7' * 30}"
    mysql.execute(f"{PRISMA} INSERT INTO t VALUES ({value}, 1)")
    for table in WAYS_TO_READ:
        with pytest.raises(thalweg.DataError, match=rf"{value}.*types=.*DOUBLE"):
            connect(mysql.url).sql(f"SELECT max(x) FROM {table}").fetchall()
    declared = connect(mysql.url, types={"t.x": "DOUBLE"})
    assert declared.sql("SELECT x FROM src.t").fetchall() == [(float(value),)]


def test_a_views_quotients_of_a_wide_decimal(mysql, connect):
    mysql.execute(f"""{PRISMA}
        INSERT INTO t VALUES (90000.5, 3), (1200, 7), (0.30000000000000004, 7);
        CREATE VIEW r AS
        SELECT avg(x) AS mean, max(x / q) AS ratio, sum(x * 1.0825) AS taxed FROM t""")
    [(mean, ratio, taxed)] = mysql.execute("SELECT * FROM r")
    [row] = connect(mysql.url).sql("FROM src.r").fetchall()
    assert (float(row[0]), float(row[1]), row[2]) == (float(mean), float(ratio), taxed)


def test_the_suggested_type_reads_the_value(mysql, connect):
    mysql.execute("CREATE TABLE t (x TIME); INSERT INTO t VALUES ('30:00:00'), ('-01:00:00')")
    with pytest.raises(thalweg.DataError, match=r"types=\{'t.x': 'INTERVAL'\}"):
        connect(mysql.url).sql("FROM src.t").fetchall()
    hours = connect(mysql.url, types={"t.x": "INTERVAL"}).sql("SELECT epoch(x) / 3600 FROM src.t")
    assert sorted(hours.fetchall()) == [(-1,), (30,)]


def test_text_that_is_not_utf8_is_pointed_to_blob(mysql, connect):
    if not engine_of(connect(mysql.url)).server.is_mariadb:
        pytest.skip("Only MariaDB stores a surrogate")
    mysql.execute("CREATE TABLE t (x TEXT CHARSET utf8mb4); INSERT INTO t VALUES (x'eda080')")
    with pytest.raises(thalweg.DataError, match=r"types=\{'t.x': 'BLOB'\}"):
        connect(mysql.url).sql("FROM src.t").fetchall()
    as_bytes = connect(mysql.url, types={"t.x": "BLOB"})
    assert as_bytes.sql("FROM src.t").fetchall() == [(b"\xed\xa0\x80",)]


def test_the_repeated_hour_is_never_the_wrong_instant(mysql, server, connect):
    back = 1_698_541_200  # when Malta's clocks went back in 2023
    server.admin.execute(f"""
        INSERT INTO mysql.time_zone VALUES (900, 'N');
        INSERT INTO mysql.time_zone_name VALUES ('Europe/Malta', 900);
        INSERT INTO mysql.time_zone_transition_type
        VALUES (900, 0, 3600, 0, 'CET'), (900, 1, 7200, 1, 'CEST');
        INSERT INTO mysql.time_zone_transition VALUES (900, {back - 10**7}, 1), (900, {back}, 0)""")
    instants = [back - 3601, back + 3600, back + 600]
    rows = ", ".join(f"({i}, from_unixtime({instant}))" for i, instant in enumerate(instants))
    mysql.execute(
        "SET time_zone = '+00:00'; CREATE TABLE t (id INT, x TIMESTAMP NULL);"
        f"INSERT INTO t VALUES {rows}, (-1, NULL); CREATE VIEW v AS SELECT * FROM t"
    )
    db = connect(mysql.url, session={"time_zone": "Europe/Malta"})

    def read(table, count):
        found = db.sql(f"SELECT epoch(x) FROM {table} WHERE id < {count} ORDER BY id").fetchall()
        assert found == [(instant,) for instant in [None, *instants[:count]]]

    read("src.t", 3)
    for table in "src.v", "native('src', 'SELECT * FROM t')":
        read(table, 3 if server.is_mariadb else 2)
        if not server.is_mariadb:
            with pytest.raises(thalweg.DataError, match=r"02:10:00 twice.*time_zone='UTC'"):
                read(table, 3)


def test_an_invisible_column_is_read(mysql, connect):
    mysql.execute("CREATE TABLE t (a INT, b INT DEFAULT 2 INVISIBLE); INSERT INTO t VALUES (1)")
    assert connect(mysql.url).sql("SELECT a, b FROM src.t").fetchall() == [(1, 2)]


def test_a_merge_tables_key_may_repeat(mysql, connect):
    columns = "(k INT PRIMARY KEY, v INT)"
    mysql.execute(
        f"CREATE TABLE jan {columns} ENGINE MyISAM; INSERT INTO jan VALUES (5, 1), (6, 2);"
        f"CREATE TABLE feb {columns} ENGINE MyISAM; INSERT INTO feb VALUES (5, 4);"
        f"CREATE TABLE t {columns} ENGINE MERGE UNION (jan, feb)"
    )
    db = connect(mysql.url)
    answers = {
        "SELECT DISTINCT k FROM src.t": [(5,), (6,)],
        "SELECT k, sum(v) FROM src.t GROUP BY k": [(5, 5), (6, 2)],
        "SELECT v FROM src.t WHERE k = 5": [(1,), (4,)],
        "SELECT t.v FROM src.feb JOIN src.t USING (k)": [(1,), (4,)],
    }
    assert {query: sorted(db.sql(query).fetchall()) for query in answers} == answers


def test_a_broken_view_says_so(mysql, connect):
    mysql.execute("CREATE TABLE t (a INT); CREATE VIEW v AS SELECT a FROM t; DROP TABLE t")
    with pytest.raises(thalweg.SourceError, match="references invalid table"):
        connect(mysql.url).sql("FROM src.v").fetchall()


def test_a_drivers_options_change_no_value(mysql, connect):
    mysql.execute("CREATE TABLE t (w VARCHAR(3) CHARSET utf8mb4); INSERT INTO t VALUES ('🍣')")
    options = "charset=latin1&use_unicode=0&binary_prefix=true&connect_timeout=9&autocommit=true"
    assert connect(f"{mysql.url}?{options}").sql("FROM src.t").fetchall() == [("🍣",)]


def test_a_drivers_names_for_our_options():
    def address(options):
        return parse("src", f"mysql+pymysql://ann:sesame@/shop?{options}")

    assert address("unix_socket=/run/my.sock").socket == "/run/my.sock"
    assert address("ssl_disabled=True").tls is None
    assert address("ssl=true").tls_required
    assert address("ssl_verify_cert=true&ssl_verify_identity=true").tls.check_hostname
    assert not address("ssl_verify_cert=true&ssl_check_hostname=false").tls.check_hostname
    with pytest.raises(thalweg.SourceError, match="settings") as raised:
        address("init_command=sesame")
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize("type", ["DATE", "DATETIME"])
@pytest.mark.parametrize("value", ["2024-00-10", "2024-03-00", "2023-02-31", "0000-05-06"])
def test_only_the_zero_date_is_null(mysql, connect, type, value):
    mysql.execute(
        f"SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE t (id INT PRIMARY KEY, d {type});"
        f"INSERT INTO t VALUES (1, '0000-00-00'), (2, NULL), (3, '2024-02-29'), (4, '{value}');"
        "CREATE VIEW v AS SELECT * FROM t"
    )
    db = connect(mysql.url)
    for name in "t", "v":
        assert db.sql(f"SELECT count(d) FROM src.{name} WHERE id < 4").fetchall() == [(1,)]
        for query in "SELECT d FROM {}", "SELECT id FROM {} WHERE d IS NULL":
            with pytest.raises(thalweg.DataError, match=rf"d of src\.{name} .*'VARCHAR'"):
                db.sql(query.format(f"src.{name}")).fetchall()
    as_text = connect(mysql.url, types={"t.d": "VARCHAR"})
    assert as_text.sql("SELECT d[:10] FROM src.t WHERE id = 4").fetchall() == [(value,)]
