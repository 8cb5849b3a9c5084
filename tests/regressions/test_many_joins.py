"""Joins of more tables than a source can order exhaustively, or take in one statement."""

import pytest


@pytest.mark.parametrize("count", [24, 66])
def test_a_long_chain_of_joins(agrees, count):
    joins = "".join(f" JOIN {{t}} x{i} ON x{i}.id = x{i - 1}.a" for i in range(1, count))
    agrees(f"SELECT x0.id, x{count - 1}.s FROM {{t}} x0{joins}")
