import duckdb
import pytest

from thalweg.algebra.scalars import RuntimeFilter
from thalweg.optimizer.estimates.estimator import Estimator


def rows_of(select):
    return duckdb.sql(select).to_arrow_table()


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def source(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def misjudge(monkeypatch):
    """Have every filtered scan of a table estimated at so many rows, as bad statistics would."""
    honest, wrong = Estimator._scan, {}

    def scan(estimator, scan):
        estimate = honest(estimator, scan)
        name = scan.table.name.rpartition(".")[2]
        is_filtered = any(not isinstance(p, RuntimeFilter) for p in scan.predicates)
        return estimate.resized(wrong[name]) if name in wrong and is_filtered else estimate

    monkeypatch.setattr(Estimator, "_scan", scan)
    return wrong.update
