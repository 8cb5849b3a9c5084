import ast
import runpy
from pathlib import Path

import pytest

from thalweg import cascades

EXAMPLES = Path(__file__).parents[2] / "examples"


def printed_plans(name, capsys):
    """The operators of each plan that an example prints, indented as they are."""
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    sections = capsys.readouterr().out.split("\n\n")
    return [[line.split(" [")[0] for line in section.splitlines()[1:]] for section in sections]


def test_a_required_order_changes_the_winning_plan(capsys):
    unordered, ordered = printed_plans("textbook_optimizer.py", capsys)
    customers_of_orders = ["HashJoin", "  Scan orders", "  Scan customers"]
    assert unordered == ["HashJoin", "  Scan items", *[f"  {s}" for s in customers_of_orders]]
    assert ordered == [
        "MergeJoin",
        "  Scan items",
        "  Sort",
        *[f"    {s}" for s in customers_of_orders],
    ]


def test_exchanges_enforce_a_distribution(capsys):
    small, large = printed_plans("distribution_trait.py", capsys)
    assert small == [
        "Gather",
        "  Count",
        "    Join",
        "      Scan sales",
        "      Broadcast",
        "        Scan products",
    ]
    assert large == [
        "Gather",
        "  Count",
        "    Shuffle",
        "      Join",
        "        Shuffle",
        "          Scan sales",
        "        Scan products",
    ]


@pytest.mark.parametrize("name", ["textbook_optimizer.py", "distribution_trait.py"])
def test_examples_use_only_the_kernels_public_names(name):
    imported = {
        f"{getattr(node, 'module', '')}.{alias.name}"
        for node in ast.walk(ast.parse((EXAMPLES / name).read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    ours = {name for name in imported if "thalweg" in name}
    assert ours
    assert ours <= {f"thalweg.cascades.{name}" for name in cascades.__all__}
