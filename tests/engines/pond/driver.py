"""A read-only connection, as the pool wants one."""

import duckdb


class PondConnection:
    def __init__(self, name, path):
        self.name = name
        self._driver = duckdb.connect(path, read_only=True)

    def rows(self, sql):
        return self._driver.execute(sql).fetchall()

    def stream(self, sql):
        return self._driver.sql(sql).to_arrow_reader()

    def rollback(self):
        self._driver.rollback()

    def cancel(self):
        self._driver.interrupt()

    def close(self):
        self._driver.close()
