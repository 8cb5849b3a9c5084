"""A cancel may reach a cursor just after its statement has ended and closed it."""

import pyarrow as pa

from thalweg.cancellation import Cancellation
from thalweg.engines.sql.catalog import row_sample


def test_stopping_the_trial_of_a_sample_too_late_is_harmless(monkeypatch):
    cancellation = Cancellation()
    with monkeypatch.context() as patch, cancellation.in_force():
        patch.setattr(cancellation, "remove_stop", lambda stop: None)  # a cancel has it in hand
        assert row_sample._aggregate({"n": pa.array([1, 2])}, "max(n)", ["n"], None) == 2
    assert cancellation._stops
    cancellation.wake()
