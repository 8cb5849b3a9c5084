"""The Join Order Benchmark, planned with no database."""

from testbed import job


def test_every_query_is_modelled_whole(shared):
    queries = job.queries()
    with job.session() as session:
        plans = {name: session.explain(sql) for name, sql in queries.items()}
    assert len(plans) == 113
    assert [name for name, plan in plans.items() if plan.opaque] == []
    assert all("postgres_db" in {node.engine for node in p.root.walk()} for p in plans.values())
