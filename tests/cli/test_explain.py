import json

import pytest

from thalweg.cli.demo import QUERY


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], 'FROM "orders"'),
        (["--analyze"], "moved"),
        (["--html"], "</html>"),
        (["--memo"], "shop.orders"),
        (["--graphviz"], "digraph"),
        (["--trace"], "join"),
        (["--alternatives", "2"], "Plan 2"),
        (["--why", "--pushdown", "none"], "pushdown"),
    ],
)
def test_each_view(thalweg, options, expected):
    status, output, _ = thalweg("explain", QUERY, *options)
    assert status == 0
    assert expected in output


def test_a_pin_and_a_disabled_rule_reach_the_optimizer(thalweg):
    def cost(*options):
        return json.loads(thalweg("explain", "--json", QUERY, *options)[1])["cost"]

    assert cost("--pin", "duckdb") > cost()
    assert cost("--pin", "aggregate=duckdb", "--pin", "join=duckdb") > cost()
    status, _, messages = thalweg("explain", "--disable-rule", "no_such_rule", QUERY)
    assert status == 1
    assert "no_such_rule" in messages


def test_a_dump_replays_with_no_source(thalweg, tmp_path, monkeypatch):
    dump, plan = tmp_path / "dump.json", tmp_path / "plan.txt"
    assert thalweg("explain", QUERY, "--dump", dump, "-o", plan) == (0, "", "")
    monkeypatch.chdir(tmp_path)
    assert thalweg("explain", "--replay", dump) == (0, plan.read_text(), "")


def test_a_file_that_is_no_dump_is_not_echoed(thalweg, tmp_path):
    (tmp_path / "people.csv").write_text("name\nAda\n")
    status, _, messages = thalweg("explain", "--replay", tmp_path / "people.csv")
    assert status == 1
    assert "people.csv is not a dump" in messages
    assert "Ada" not in messages
