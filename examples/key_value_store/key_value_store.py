"""A source that speaks no SQL: a `dbm` file, which can only list its keys and look one up.

It shows as one table, `entries(key, value)`. The engine says that it can test `key` against a set
of join keys, and the optimizer does the rest: it sends the keys where that is cheaper than a scan.
"""

import dbm
import tempfile
from functools import cached_property, partial

import pyarrow as pa

import thalweg
from thalweg.extend import (
    Column,
    CostProfile,
    Engine,
    Fetch,
    Field,
    KeyFilter,
    Part,
    Scan,
    Snapshot,
    SourceOptions,
    Statistics,
    Table,
    sql_type,
)

TEXT = sql_type("VARCHAR")
BATCH_ROWS = 10_000


class KeyValueEngine(Engine):
    kind = "key-value"
    profile = CostProfile(scan_row=5e-6, lookup=5e-6, lookup_row=0, ship_value=1e-7)

    def __init__(self, name, location, options):
        super().__init__(name)
        self.path = location.removeprefix("kv://")

    @cached_property
    def entries(self):
        with dbm.open(self.path) as store:
            rows = len(store)
        fields = Field("key", TEXT, False, Statistics(rows)), Field("value", TEXT, False)
        keys = (("key",),)
        return Table(self.name, f"{self.name}.entries", "entries", fields, rows, keys, indexes=keys)

    def table(self, name, schema=None):
        return self.entries if (schema, name.lower()) == (None, "entries") else None

    def table_names(self):
        return [(None, "entries")]

    def runs(self, operator):
        return isinstance(operator, Scan)

    def evaluates(self, scalar):
        match scalar:
            case KeyFilter(args=[Column(field=Field(name="key"))]):
                return scalar.key_set.keys[0].type is TEXT
        return False

    def describe(self, request):
        filters = request.relation.predicates
        return f"GET <keys of {filters[0].key_set.buffer}>" if filters else "SCAN"

    def snapshot(self, tables):
        return KeyValueSnapshot(self)


class KeyValueSnapshot(Snapshot):
    def __init__(self, engine):
        self.engine = engine

    def fetch(self, request):
        """Any one of the key sets will do, since the join above tests the keys again."""
        names = [column.field.name for column in request.columns] or ["key"]
        schema = pa.schema([(f"c{i}", pa.string()) for i in range(len(names))])
        keys = min(request.keys.values(), key=len, default=None)
        read = partial(self.read, keys, names, schema)
        return Fetch(schema, ("{0}",) * len(names), [Part(self.engine.describe(request), read)])

    def read(self, keys, names, schema):
        with dbm.open(self.engine.path) as store:
            wanted = store.keys() if keys is None else keys[0].cast(pa.binary()).to_pylist()
            for start in range(0, len(wanted), BATCH_ROWS):
                found = [key for key in wanted[start : start + BATCH_ROWS] if key in store]
                columns = {"key": found, "value": [store[key] for key in found]}
                yield pa.record_batch([columns[name] for name in names], schema=schema)


def main():
    with tempfile.TemporaryDirectory() as folder:
        with dbm.open(f"{folder}/profiles", "c") as store:
            for number in range(5_000):
                store[f"user:{number}"] = f"Name {number}"
        profiles = KeyValueEngine("profiles", f"kv://{folder}/profiles", SourceOptions())
        visits = pa.table({"who": ["user:7", "user:42", "user:7", "nobody"]})
        with thalweg.connect({"profiles": profiles, "visits": visits}) as db:
            sql = "SELECT value, count(*) FROM visits JOIN profiles.entries ON who = key GROUP BY 1"
            print(db.explain(sql, analyze=True))


if __name__ == "__main__":
    main()
