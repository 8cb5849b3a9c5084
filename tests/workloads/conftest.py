"""Data sets, placed in the databases that a module's tests share."""

import pytest

from testbed.placement import Placement, oracle_over


class SmallData:
    """A data set at a small scale factor, loaded into each engine as tests need it."""

    def __init__(self, dataset, files, database):
        self.files = files
        self.oracle = oracle_over(files)
        self._dataset, self._database, self._loaded = dataset, database, set()

    def place(self, layout, frames=None):
        databases, remote = {}, {}
        for engine, tables in layout.items():
            database = self._database(engine)
            databases[f"{engine}_db"] = database.url
            for table in tables:
                remote[table] = f"{engine}_db"
                if (engine, table) not in self._loaded:
                    self._dataset.load(database, table, self.files[table])
                    self._loaded.add((engine, table))
        files = {table: str(file) for table, file in self.files.items() if table not in remote}
        return Placement(databases, remote, files | (frames or {}))


@pytest.fixture(scope="module")
def small_data(shared, module_database, tmp_path_factory):
    def generate(dataset, scale):
        files = dataset.files(tmp_path_factory.mktemp("parquet"), scale)
        return SmallData(dataset, files, module_database)

    return generate
