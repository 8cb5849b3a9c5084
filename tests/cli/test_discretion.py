"""The command shows no password, and lets no value drive the terminal."""

import pytest

SECRET = "hunter2"
ADDRESS = f"postgres:/me:{SECRET}@db/shop"
ESCAPES = "chr(27) || '[2J' || chr(155) || chr(8238)"


def at_prompt(text):
    return text.endswith("thalweg>")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["query", f"shop={ADDRESS}", "SELECT 1"], "-s NAME=SOURCE"),
        (["query", "SELECT 1", f"shop={ADDRESS}"], "-s NAME=SOURCE"),
        (["query", "SELECT 1", "--password", SECRET], "--password ***"),
        (["query", "SELECT 1", f"--password={SECRET}", f"-W{SECRET}"], "--password -W"),
        (["query", "SELECT 1", f"--format={ADDRESS}"], "invalid choice"),
        (["query", "SELECT 1", f"--m={ADDRESS}"], "ambiguous"),
        (["query", "SELECT 1", "--threads", f"{ADDRESS}\\'"], "invalid int"),
        ([ADDRESS], "choose from"),
    ],
)
def test_a_refused_argument(thalweg, capsys, arguments, advice):
    with pytest.raises(SystemExit):
        thalweg(*arguments)
    messages = capsys.readouterr().err
    assert advice in messages
    assert SECRET not in messages


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["query", f"shop={ADDRESS}"], "-s NAME=SOURCE"),
        (["query", "-s", f"a={ADDRESS}", "FROM a"], "as a URL"),
        (["query", "-s", f"Host=db;Password={SECRET}", "SELECT 1"], "as a URL"),
        (["query", "--database", ADDRESS, "SELECT 1"], "attached as a source"),
        (["query", "--config", ADDRESS, "SELECT 1"], "Cannot read"),
        (["query", "-f", ADDRESS], "Cannot read"),
        (["query", "-o", ADDRESS, "SELECT 1"], "The formats are"),
        (["query", "-o", f"{ADDRESS}.csv", "SELECT 1"], "Cannot write"),
        (["explain", "--replay", ADDRESS], "Cannot read"),
    ],
)
def test_an_address_in_the_wrong_place(thalweg, arguments, advice):
    status, _, messages = thalweg(*arguments)
    assert status == 1
    assert advice in messages
    assert SECRET not in messages


def test_the_history_keeps_queries_and_no_password(terminal, tmp_path):
    shell = terminal("shell", "--threads", "1")
    shell.wait(at_prompt)
    stored = {
        f"ATTACH 'a.csv' AS a (password '{SECRET}');": "ATTACH 'a.csv' AS a (password ***;",
        f"CREATE SECRET (TYPE s3, SECRET '{SECRET}');": "CREATE SECRET ***;",
        f"\\c {ADDRESS}": "\\c ***",
        f".read {ADDRESS}": ".read ***",
        f"Host=db;Password={SECRET};": "***;***;",
        ".schema signups": ".schema signups",
        "SELECT 'a@b.c' AS mail;": "SELECT 'a@b.c' AS mail;",
    }
    for typed in stored:
        shell.type(f"{typed}\r")
        shell.wait(lambda text, typed=typed: typed in text and at_prompt(text))
    assert all(line.startswith("thalweg>") for line in shell.text.split("\n") if SECRET in line)
    lines = (tmp_path / "history").read_text().splitlines()
    assert [line[1:] for line in lines if line.startswith("+")] == list(stored.values())


@pytest.mark.parametrize(
    "arguments",
    [
        ["--format", "csv", f"SELECT {ESCAPES} AS a"],
        ["--format", "json", f"SELECT {ESCAPES} AS a"],
        [f"COPY (SELECT {ESCAPES} AS a) TO '/dev/stdout'"],
    ],
)
def test_text_formats_on_a_terminal(terminal, arguments):
    command = terminal("query", *arguments)
    command.wait(r"[2J\x9b\u202e")
    assert command.process.wait(60) == 0


def test_piped_text_is_exact(thalweg):
    _, output, _ = thalweg("query", "--format", "csv", f"SELECT {ESCAPES} AS a")
    assert output == "a\n\x1b[2J\x9b\u202e\n"


def test_the_banner_and_completion(terminal):
    sources = [f"-sodd{end}\x1b[2J\u202e=signups.csv" for end in "ab"]
    shell = terminal("shell", "--no-config", *sources)
    shell.wait(at_prompt)
    assert r"Sources: odda\x1b[2J\u202e" in shell.text
    shell.type("FROM odd\t")
    shell.wait(r'"oddb\x1b[2J\u202e"')
