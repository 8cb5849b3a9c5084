"""Spare a source from ranking every row for a small sample."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.relations import Relation, Sample
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.tuning import SAMPLE_MARGIN, SAMPLE_SHARE, SAMPLE_SPARE_ROWS


def _counts_rows(sample: Sample) -> bool:
    return not (sample.clause.is_percentage or sample.attempt) and sample.clause.size > 0


@rule(Pattern(Sample, when=_counts_rows))
def attempt_sample(context: Context, sample: Sample) -> Iterator[Relation]:
    """A uniform sample of a uniform sample is uniform, so most rows can be dropped by chance first.

        FROM shop.orders USING SAMPLE 100

    The 100 rows are chosen among a few hundred. With too few, the query runs without this rule.
    """
    wanted, rows = int(sample.clause.size), context.estimate(sample.input).rows
    share = (SAMPLE_MARGIN * wanted + SAMPLE_SPARE_ROWS) / rows
    if share > SAMPLE_SHARE:
        return
    by_chance = sample.clause._replace(method="bernoulli", size=100 * share, is_percentage=True)
    thinned = Sample(sample.input, by_chance, sample.key)
    yield context.materialized(sample.replace(input=thinned, attempt=True), at_least=wanted)
