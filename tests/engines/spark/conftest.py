import pytest


@pytest.fixture(scope="session")
def spark(spark_server):
    return spark_server.create_database()


@pytest.fixture(scope="session")
def numbers(spark):
    spark.execute(
        "CREATE OR REPLACE VIEW numbers AS"
        " SELECT id, id % 10 AS digit, concat('n', id) AS name FROM range(5000)"
    )
