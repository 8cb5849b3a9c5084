"""TLS options in a URL."""

import subprocess

import pytest

import thalweg
from testbed.servers import MySqlServer

CIPHER = (
    "FROM native('src', 'SELECT variable_value <> '''' AS secure"
    " FROM information_schema.session_status WHERE variable_name = ''Ssl_cipher''')"
)


def certificate(folder, name):
    """One that signs itself, for a host that is not the server's."""
    key, public = folder / f"{name}.key", folder / f"{name}.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=elsewhere"
    command = ["openssl", *options.split(), "-keyout", key, "-out", public]
    subprocess.run(command, check=True, capture_output=True)
    key.chmod(0o644)
    return key, public


@pytest.fixture(scope="module")
def secure(mysql_server):
    server = MySqlServer()
    key, own = certificate(server.folder, "server")
    server.settings |= {"ssl-key": key, "ssl-cert": own}
    with server:
        files = {"own": own, "other": certificate(server.folder, "other")[1]}
        url = server.create_database().url
        yield lambda options: f"{url}?{options.format(**files)}"


@pytest.mark.parametrize(
    ("options", "encrypted"),
    [("", 1), ("ssl-mode=DISABLED", 0), ("ssl-mode=REQUIRED", 1), ("ssl_ca={own}", 1)],
)
def test_tls_is_used_unless_disabled(secure, connect, options, encrypted):
    assert connect(secure(options)).sql(CIPHER).fetchall() == [(encrypted,)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("ssl-ca={other}", "certificate verify failed"),
        ("ssl-ca={own}&ssl-mode=VERIFY_IDENTITY", "mismatch"),
        ("ssl-ca=absent.pem", "cannot load"),
        ("sslmode=require", "options may be"),
    ],
)
def test_a_server_that_cannot_be_verified_is_refused(secure, connect, options, cause):
    with pytest.raises(thalweg.SourceError, match=cause):
        connect(secure(options)).sql(CIPHER).fetchall()


def test_required_tls_never_falls_back(mysql_server, connect):
    if mysql_server.admin.execute("SELECT @@have_ssl") == [("YES",)]:
        pytest.skip("this server makes its own certificate")
    with pytest.raises(thalweg.SourceError, match="SSL"):
        connect(f"{mysql_server.create_database().url}?ssl-mode=required").sql(CIPHER).fetchall()
