"""A server that is too old to give right answers is refused."""

import pytest

import thalweg
from thalweg.engines.mysql.driver.server import Server


@pytest.mark.parametrize("version", ["5.7.44-log", "8.0.31", "10.4.34-MariaDB"])
def test_an_old_server_is_refused(version):
    with pytest.raises(thalweg.SourceError, match=f"src runs {version}; MariaDB 10.5 or MySQL"):
        Server.of("src", version, 1 << 20, "host:3306")


@pytest.mark.parametrize(("version", "is_mariadb"), [("8.0.32", False), ("10.5.0-MariaDB", True)])
def test_the_oldest_servers_are_accepted(version, is_mariadb):
    assert Server.of("src", version, 1 << 20, "host:3306").is_mariadb is is_mariadb
