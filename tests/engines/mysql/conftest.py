"""Each test runs on MariaDB, and on Oracle's MySQL where that is at hand."""

import pytest


@pytest.fixture(scope="session", params=["mysql_server", "oracle_mysql_server"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def mysql(server):
    database = server.create_database()
    yield database
    server.drop_database(database.name)


@pytest.fixture(scope="session")
def people(server):
    database = server.create_database()
    uuid = "UUID" if server.is_mariadb else "CHAR(36)"
    labels = ", ".join(f"'e{i}'" for i in range(100))
    digits = " UNION ".join(f"SELECT {i} AS i" for i in range(100))
    database.execute(
        "CREATE TABLE p (id INT PRIMARY KEY, n BIGINT, name VARCHAR(20), day DATE,"
        " ts TIMESTAMP NULL,"
        f" old VARCHAR(20) CHARACTER SET latin1, u {uuid}, e ENUM({labels}), kind INT,"
        " KEY (n), KEY (name), KEY (old), KEY (u), KEY (e), KEY (day), KEY (ts));"
        "SET time_zone = '+00:00'; INSERT INTO p SELECT i, i, concat('n', i),"
        " '2000-01-01' + INTERVAL i DAY, '2000-01-01' + INTERVAL i DAY, concat('é', i),"
        " concat(lpad(i, 8, '0'), '-0000-4000-8000-000000000000'), concat('e', i % 100), i % 5"
        f" FROM (SELECT a.i * 100 + b.i AS i FROM ({digits}) a, ({digits}) b) numbers;"
        "ANALYZE TABLE p"
    )
    return database
