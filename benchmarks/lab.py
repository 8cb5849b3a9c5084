"""The benchmark's files and servers, which are made on first use and kept between runs."""

import os
import sys
from pathlib import Path

from testbed import REPOSITORY
from testbed.placement import Placement
from testbed.servers import Database, MySqlServer, PostgresServer, Server, SqliteDatabase
from testbed.workloads import Dataset

HOME = Path(os.environ.get("THALWEG_BENCHMARKS") or REPOSITORY / ".benchmarks").resolve()

SERVERS = {
    "postgres": (
        PostgresServer,
        {
            "shared_buffers": "2GB",
            "work_mem": "64MB",
            "random_page_cost": 1.1,
            "jit": "off",
            "client_connection_check_interval": 1000,  # ends the query of a client that timed out
            # These only speed up loading.
            "maintenance_work_mem": "512MB",
            "max_wal_size": "4GB",
        },
    ),
    "mysql": (MySqlServer, {"innodb-buffer-pool-size": "1G"}),
}


class Lab:
    """One link's servers. A data folder serves one server at a time, so each link has its own."""

    def __init__(self, link: str = "loopback") -> None:
        self.folder = HOME / link

    def files(self, dataset: Dataset, scale: float) -> dict[str, Path]:
        return dataset.files(HOME / "parquet", scale)

    def place(self, dataset: Dataset, layout: str, scale: float) -> Placement:
        """Start the servers and load the tables that a layout lacks."""
        files = self.files(dataset, scale)
        name = f"{dataset.name}_{scale:g}".replace(".", "_")
        databases, remote = {}, {}
        for engine, tables in dataset.layouts[layout].items():
            database = self.database(engine, name)
            databases[f"{engine}_db"] = database.url
            for table in tables:
                remote[table] = f"{engine}_db"
                if not (done := self.marker(engine, f"{name}.{table}")).exists():
                    print(f"Loading {table} into {engine}", file=sys.stderr)
                    database.execute(f"DROP TABLE IF EXISTS {database.quote(table)}")
                    dataset.load(database, table, files[table])
                    done.touch()
        local = {table: str(file) for table, file in files.items() if table not in remote}
        return Placement(databases, remote, local)

    def database(self, engine: str, name: str) -> Database:
        done = self.marker(engine, name)
        if engine == "sqlite":
            return SqliteDatabase(self.folder / engine / f"{name}.sqlite")
        server = self.server(engine).start()
        if not done.exists():
            server.drop_database(name)
            server.create_database(name)
            done.touch()
        return server.database(name)

    def marker(self, engine: str, name: str) -> Path:
        """A file that exists once a step has finished, so that an interrupted one is redone."""
        folder = self.folder / engine / "done"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def server(self, engine: str) -> Server:
        server_class, settings = SERVERS[engine]
        return server_class(settings, folder=self.folder / engine)

    def stop(self) -> None:
        for engine in SERVERS:
            if (self.folder / engine).exists():
                self.server(engine).stop()
