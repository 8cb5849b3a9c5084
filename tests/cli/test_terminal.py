"""The shell and the progress display, on a pseudo-terminal."""

import re
import subprocess

CTRL_C, CTRL_D, CTRL_U, UP = "\x03", "\x04", "\x15", "\x1b[A"
ENDLESS = "SELECT sum(hash(id, i)) FROM shop.orders, range(1_000_000_000) t(i);"


def at_prompt(text):
    return text.endswith("thalweg>")


def start_shell(terminal):
    shell = terminal("shell", "--threads", "1")
    shell.wait(at_prompt)
    return shell


def enter(shell, keys, expected):
    shell.type(keys)
    shell.wait(lambda text: expected in text and at_prompt(text))


def test_statements_commands_and_history(terminal, tmp_path):
    shell = start_shell(terminal)
    shell.type("SELECT 'a;\rb' AS text, count(*)\r")
    shell.wait("... b' AS text")
    row = next(n for n, line in enumerate(shell.screen.display) if "SELECT" in line)
    assert [shell.screen.buffer[row][column].fg for column in (9, 17)] == ["blue", "green"]
    enter(shell, "FROM shop.orders; -- done\r", "200000")
    assert re.search(r"\d\.\d{3} s \(planning .* moved", shell.text)
    enter(shell, "FROM custmers;\r", "Did you mean customers?")
    enter(shell, "\\d signups\r", "campaign")
    enter(shell, ".tabels\r", "Did you mean .tables?")
    enter(shell, "ATTACH 'postgresql://me:hunter2@/x?host=/absent' AS pg; DETACH pg;\r", "pg;")
    enter(shell, "CREATE TABLE t AS FROM signups;\r", "300 rows affected")
    shell.type(CTRL_D)
    assert shell.process.wait(60) == 0
    history = tmp_path / "history"
    assert "hunter2" not in history.read_text()
    assert history.stat().st_mode & 0o777 == 0o600
    again = start_shell(terminal)
    again.type(UP)
    again.wait("thalweg> CREATE TABLE t AS FROM signups;")


def test_completion(terminal):
    shell = start_shell(terminal)
    for typed, completed in [
        ("FROM sh", "FROM shop"),
        ("FROM shop.o", "FROM shop.orders"),
        ("FROM shop.orders AS o, signups WHERE o.ce", "WHERE o.cents"),
        ("FROM shop.orders JOIN signups ON camp", "ON campaign"),
        ("SUMMARI", "SUMMARIZE"),
        (".ta", ".tables"),
    ]:
        shell.type(typed + "\t")
        shell.wait(lambda text, completed=completed: text.endswith(completed))
        shell.type(CTRL_U)
        shell.wait(at_prompt)


def test_ctrl_c_cancels_only_the_query(terminal):
    shell = start_shell(terminal)
    enter(shell, "CREATE TABLE kept AS SELECT 6 * 7;\r", "1 row affected")
    shell.type(ENDLESS + "\r")
    shell.wait(lambda text: re.search(r"shop +200,000 rows +[\d.]+ [kM]B +[\d.]+ s", text))
    enter(shell, CTRL_C, "Cancelled")
    assert "200,000 rows" not in shell.text
    enter(shell, "SELECT unfinished" + CTRL_C, "unfinished")
    enter(shell, "FROM kept;\r", "42 │")


def test_an_interrupted_export_leaves_the_old_file(terminal, tmp_path):
    (path := tmp_path / "r.parquet").write_text("old")
    query = terminal("query", "--threads", "1", "-o", str(path), ENDLESS)
    query.wait("Ctrl-C cancels")
    query.type(CTRL_C)
    query.wait("Interrupted")
    assert query.process.wait(60) == 130
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_table_fits_the_terminal(terminal):
    query = terminal("query", "SELECT repeat('x', 300) AS long, * FROM shop.orders")
    query.wait("first 40 rows; there are more")
    assert len(query.text.splitlines()) == 46
    wide = terminal("query", "SELECT *, *, *, * FROM shop.orders LIMIT 1")
    wide.wait("1 row; 9 of 16 columns fit")
    assert len(wide.text.splitlines()) == 7


def test_ctrl_c_while_rows_arrive(terminal):
    endless = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i + 0.5 i FROM n"
    )
    query = terminal("query", f"SELECT max(hash(i)) FROM native('shop', '{endless}')")
    query.wait("Ctrl-C cancels")
    query.type(CTRL_C)
    query.wait("Interrupted")
    assert query.text == "thalweg: Interrupted"


def test_a_piped_script_stops_at_its_first_error(program):
    script = ".mode csv\nSELECT\n.5 AS a;\n\\dt shop\nFROM absent;\nSELECT 2;"
    done = subprocess.run([program, "shell"], input=script, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "a\n.5\nname\nshop.orders\n")
