import csv
import io
import json
import subprocess
import sys

import duckdb
import pytest

FIRST = "SELECT id, status FROM shop.orders WHERE id < 3 ORDER BY id"
AWKWARD = """SELECT '' AS "a,b", NULL AS n, 'x,"y' || chr(10) AS s, 1.50 AS d, [1, 2] AS l"""


def test_the_demo_moves_few_rows_and_is_right(thalweg):
    status, output, _ = thalweg("demo")
    assert status == 0
    signups = {i * 61 for i in range(0, 300, 3)}
    buyers = [i * 7919 % 20_000 for i in range(1, 200_001) if i % 7]
    brazil = sum(buyer in signups and buyer % 13 % 5 == 0 for buyer in buyers)
    assert f"│ Brazil  │ {brazil:6} │" in output
    moved = output.partition("Rows moved\n")[2]
    assert "ship (shop)" in moved or "keys (shop)" in moved
    assert int(moved.split("in all")[0].split()[-1].replace(",", "")) < 2_000


@pytest.mark.parametrize(
    ("format", "expected", "empty"),
    [
        ("csv", "id,status\n1,paid\n2,paid\n", "id,status\n"),
        ("jsonl", '{"id":1,"status":"paid"}\n{"id":2,"status":"paid"}\n', ""),
        ("json", '[\n{"id":1,"status":"paid"},\n{"id":2,"status":"paid"}\n]\n', "[]\n"),
    ],
)
def test_formats(thalweg, format, expected, empty):
    assert thalweg("query", "--format", format, FIRST) == (0, expected, "")
    assert thalweg("query", "--format", format, f"{FIRST} LIMIT 0") == (0, empty, "")


def test_csv_is_duckdbs_and_long_output_keeps_its_order(thalweg, tmp_path):
    with duckdb.connect() as connection:
        connection.sql(AWKWARD).write_csv(str(tmp_path / "r.csv"))
    assert thalweg("query", "--format", "csv", AWKWARD)[1] == (tmp_path / "r.csv").read_text()
    ordered = "SELECT id FROM shop.orders ORDER BY id DESC"
    _, *rows = csv.reader(io.StringIO(thalweg("query", "--format", "csv", ordered)[1]))
    assert [int(id) for (id,) in rows] == list(range(200_000, 0, -1))


def test_a_piped_table_is_whole_unless_told(thalweg):
    sql = "SELECT repeat('x', 300) FROM range(50)"
    output = thalweg("query", sql)[1]
    assert (output.count("x" * 300), output.splitlines()[-1]) == (50, "50 rows")
    assert thalweg("query", "--max-rows", 2, sql)[1].endswith("first 2 rows; there are more\n")


def test_a_script_from_a_file_with_parameters(thalweg, tmp_path):
    script = "CREATE TABLE t AS FROM orders WHERE id <= $n; SELECT count(*) n FROM t; SELECT $s s"
    (tmp_path / "q.sql").write_text(script, "utf-16")
    options = ["-p", "n=3", "-p", "s=007'; --", "--format", "csv"]
    assert thalweg("query", "-f", tmp_path / "q.sql", *options) == (0, 'n\n3\n"s"\n007\'; --\n', "")


def test_output_to_a_file_and_tables_that_last(thalweg, tmp_path):
    kept = ["--database", tmp_path / "work.duckdb"]
    assert thalweg("query", *kept, f"CREATE TABLE t AS {FIRST}") == (0, "", "")
    assert thalweg("query", *kept, "FROM t", "-o", tmp_path / "t.parquet") == (0, "", "")
    source = ["--no-config", "-s", f"back={tmp_path / 't.parquet'}", "--format", "json"]
    assert json.loads(thalweg("query", *source, "SELECT max(id) m FROM back")[1]) == [{"m": 2}]


def test_the_project_is_found_from_a_folder_below(thalweg, project_folder, monkeypatch):
    (project_folder / "below").mkdir()
    monkeypatch.chdir("below")
    status, _, messages = thalweg("query", "--stats", FIRST)
    assert status == 0
    assert "2 rows moved" in messages


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["SELECT cnts FROM shop.orders"], "LINE 1: SELECT cnts"),
        (["FROM custmers"], "Did you mean customers?"),
        (["--format", "csv", "SELECT status::INT FROM shop.orders"], "paid"),
        (["-s", "pg=postgresql://me:hunter2@/x?host=/absent", "FROM pg.t"], "pg"),
        (["-s", "a=a.csv", "-s", "A=b.csv", "FROM a"], "Two sources are named a"),
        (["-f", "absent.sql"], "Cannot read absent.sql"),
        (["--config", "absent.toml", "SELECT 1"], "Cannot read absent.toml"),
        (["-o", "r.pdf", "SELECT 1"], "Cannot tell how to write r.pdf"),
        (["--timeout", "0.05", "SELECT sum(hash(i)) FROM range(10000000000) t(i)"], "timeout"),
        (["SELECT $day"], "day"),
    ],
)
def test_an_error_is_a_short_message(thalweg, arguments, message):
    status, output, messages = thalweg("query", *arguments)
    assert (status, output) == (1, "")
    assert message in messages
    assert "hunter2" not in messages
    assert len(messages.splitlines()) <= 6


def test_sql_from_standard_input_and_a_closed_pipe(program):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([program, "query", "--format", "csv"], **pipes) as process:
        process.stdin.write(b"SELECT id FROM shop.orders, range(1_000_000)")
        process.stdin.close()
        assert process.stdout.readline() == b"id\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_copying_to_standard_output_appends_where_the_shell_does(program, tmp_path):
    (log := tmp_path / "log").write_text("old\n")
    with log.open("a") as output:
        subprocess.run([program, "query", "COPY (SELECT 1 a) TO '/dev/stdout'"], stdout=output)
    assert log.read_text() == "old\na\n1\n"


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"duckdb", "rich"}),
        (["query", "-p", "n=3", "FROM shop.orders WHERE id < $n"], {"pandas", "rich", "polars"}),
        (["query", "FROM native('shop', 'SELECT 0.5 AS a'), customers LIMIT 1"], {"pandas"}),
    ],
)
def test_a_command_imports_only_what_it_needs(program, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", program, *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "thalweg.cli" in modules
    assert not {name.partition(".")[0] for name in modules if "." in name} & unwanted
