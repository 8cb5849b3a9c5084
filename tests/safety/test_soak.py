"""A few seconds of `make soak`."""

from testbed.soak import Soak


def test_invariants_hold_under_every_kind_of_trouble(postgres, mysql, sqlite, tmp_path):
    soak = Soak({"postgres": postgres, "mysql": mysql, "sqlite": sqlite}, tmp_path, seed=0)
    soak.run(seconds=10)
    assert not soak.faults, "\n".join(soak.faults)
    assert soak.outcomes["read_twice", "done"] and soak.outcomes["transfer", "done"]
