"""The statements that read PostgreSQL's catalog. Each is cheap however many tables there are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from thalweg.algebra.spelling import quote
from thalweg.engines.interface import TableName
from thalweg.engines.postgres.catalog.fields import UNKNOWN_COLLATION
from thalweg.engines.postgres.literals import string

_READABLE = "c.relkind IN ('r', 'p', 'v', 'm', 'f') AND has_schema_privilege(n.oid, 'USAGE')"

# Before version 15, asking for a running count waits for the statistics collector to write a file.
_HAS_QUICK_COUNTS = "current_setting('server_version_num')::int4 >= 150000"
_COUNTED_TABLES = 100  # the newest partitions stand for the rest

TABLE_NAMES = f"""
SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN n.nspname::text END, c.relname::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE {_READABLE} AND n.nspname !~ '^(pg_|information_schema$)' AND NOT c.relispartition
  AND has_any_column_privilege(c.oid, 'SELECT')
ORDER BY 1 NULLS FIRST, 2"""


# Those of the `numeric` that holds every value. The places of `money` follow `lc_monetary`.
_MONEY_MODIFIER = "(19 << 16) + scale(0::pg_catalog.money::numeric) + 4"
_XID8_MODIFIER = "(20 << 16) + 4"


def type_chain(type: str, modifier: str) -> str:
    """A type, then what it is a domain or an array of, and so on, as JSON."""
    return f"""(
WITH RECURSIVE chain (depth, type, modifier) AS (
  SELECT 0, {type}, {modifier}
  UNION ALL
  SELECT depth + 1, CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END, t.typtypmod
  FROM chain, LATERAL (SELECT * FROM pg_type WHERE oid = chain.type OFFSET 0) t
  WHERE t.typtype = 'd' OR t.typinput = 'array_in'::regproc)
SELECT json_agg((
  SELECT json_build_array(
    CASE WHEN t.typtype = 'd' THEN 'domain' WHEN t.typtype = 'e' THEN 'enum'
         WHEN t.typinput = 'array_in'::regproc THEN 'array'
         WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN 'base'
         WHEN t.typname = 'citext' AND t.typtype = 'b' AND pg_type_is_visible(t.oid) THEN 'citext'
         ELSE 'other' END,
    t.typname,
    CASE t.oid WHEN 'pg_catalog.money'::regtype THEN {_MONEY_MODIFIER}
               WHEN to_regtype('pg_catalog.xid8') THEN {_XID8_MODIFIER} ELSE modifier END,
    CASE WHEN t.typtype = 'e' THEN ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid) END)
  FROM pg_type t WHERE t.oid = chain.type) ORDER BY depth)
FROM chain)"""


def written(name: TableName) -> str:
    """A constant that holds a name as a query wrote it."""
    return string(".".join(quote(part) for part in (name.schema, name.name) if part is not None))


def fingerprint(oid: str, written: str, is_bare: str, enums: str) -> str:
    """Text that changes with anything about a table that a plan may rely on. It takes SQL.

    A catalog row's `xmin` changes with any edit of it. The name must also lead to the same table.
    """
    return f"""(SELECT md5(concat_ws('/',
  relname, relnamespace, relacl, relrowsecurity, relhassubclass AND relkind = 'r',
  to_regclass({written})::oid, CASE WHEN {is_bare} THEN pg_table_is_visible(f.oid) END,
  ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = f.oid AND attnum > 0 ORDER BY attnum),
  ARRAY(SELECT (indexrelid, indisvalid) FROM pg_index WHERE indrelid = f.oid ORDER BY indexrelid),
  {enums})) FROM pg_class f WHERE f.oid = {oid})"""


LOCKED = (
    "SELECT relation FROM pg_lock_status() WHERE locktype = 'relation' AND pid = pg_backend_pid()"
)


def listed(oids: Sequence[int]) -> str:
    return f"SELECT unnest('{{{','.join(map(str, oids))}}}'::oid[])"


def as_in_snapshot(relations: str) -> str:
    """A condition: these relations read the same files and other relations as the snapshot knows.

    Rows of the catalog are read through the snapshot, while its functions give the present state.
    """
    return f"""NOT EXISTS (
  SELECT FROM ({relations}) AS used (oid) WHERE NOT EXISTS (
    SELECT FROM pg_class c WHERE c.oid = used.oid
      AND c.relfilenode IN (0, pg_relation_filenode(c.oid))
      AND (c.relispartition OR coalesce(pg_partition_root(c.oid) = c.oid, true)) OFFSET 0)
  OR EXISTS (
    SELECT FROM ({_LINKS}) AS link (deleter) WHERE deleter <> 0 AND {_committed("deleter")}))"""


# The rows that say what else is read with a relation. Becoming a child rewrites those of a table's
# columns. A pending concurrent detach has rewritten its row, but older snapshots read on.
_LINKS = """
  SELECT xmax FROM pg_rewrite WHERE ev_class = used.oid
  UNION ALL SELECT xmax FROM pg_attribute WHERE attrelid = used.oid AND attnum = 1
  UNION ALL SELECT xmax FROM pg_policy WHERE polrelid = used.oid
  UNION ALL SELECT xmax FROM pg_inherits WHERE inhparent = used.oid
    AND (pg_partition_root(inhrelid) = inhrelid AND pg_relation_filenode(inhrelid) > 0) IS NOT TRUE
"""


def _committed(xid: str) -> str:
    """`txid_status` wants the id with its epoch, which is the one that puts it nearest to now."""
    short, now = f"{xid}::text::int8", "txid_snapshot_xmax(txid_current_snapshot())"
    return f"txid_status({short} + ({now} - {short} + {2**31} >> 32 << 32)) = 'committed'"


def require(conditions: Mapping[str, str]) -> str:
    """A query that gives 0, or else fails with the key of the first condition that does not hold.

    A read-only role can only raise so.
    """
    failures = (f"WHEN ({holds}) IS NOT TRUE THEN '{key}'" for key, holds in conditions.items())
    return f"SELECT (CASE {' '.join(failures)} ELSE '0' END)::int4"


def enum_labels(types: str) -> str:
    return f"ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = ANY({types}) ORDER BY oid)"


NO_ENUMS = "'{}'"

_ENUMS = """ARRAY(
  SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
    AND (SELECT typtype FROM pg_type WHERE oid = atttypid) = 'e')"""

_COLUMNS = f"""(
SELECT json_agg(json_build_object(
  'number', a.attnum, 'name', a.attname, 'declared', format_type(a.atttypid, a.atttypmod),
  'chain', {type_chain("a.atttypid", "a.atttypmod")}, 'dimensions', a.attndims,
  'required', a.attnotnull AND NOT EXISTS (
    SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND NOT convalidated),
  'collation', (
    SELECT json_build_array(
      CASE WHEN has_schema_privilege(collnamespace, 'USAGE')
           THEN format('%s.%I', collnamespace::regnamespace, collname)
           ELSE '{UNKNOWN_COLLATION}' END,
      collisdeterministic)
    FROM pg_collation WHERE oid = a.attcollation AND collprovider <> 'd')) ORDER BY a.attnum)
FROM pg_attribute a
WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
  AND has_column_privilege(c.oid, a.attnum, 'SELECT'))"""

# A key is `plain` if it has its type's usual order, and for text, the collation "C" (oid 950).
_INDEXES = """(
SELECT json_agg(json_build_object(
  'method', (
    SELECT amname FROM pg_am WHERE oid = (SELECT relam FROM pg_class WHERE oid = i.indexrelid)),
  'columns', (i.indkey::int2[])[0:i.indnkeyatts - 1], 'unique', i.indisunique AND i.indimmediate,
  'expression', CASE WHEN i.indkey[0] = 0 THEN pg_get_indexdef(i.indexrelid, 1, false) END,
  'collated', i.indcollation[0] <> 0 AND i.indcollation[0] <> (
    SELECT attcollation FROM pg_attribute WHERE attrelid = c.oid AND attnum = i.indkey[0]),
  'orders', ARRAY(
    SELECT json_build_object(
      'descending', i.indoption[k]::int4 & 1 <> 0, 'nulls_first', i.indoption[k]::int4 & 2 <> 0,
      'plain', (SELECT opcdefault FROM pg_opclass WHERE oid = i.indclass[k])
        AND (i.indcollation[k] = 0 OR i.indcollation[k] = 950))
    FROM generate_series(0, i.indnkeyatts - 1) k ORDER BY k))
  ORDER BY i.indisprimary DESC, i.indexrelid)
FROM pg_index i WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL)"""

# Bounds of wide values are of no use, and would be slow to fetch.
_STATISTICS = """(
SELECT json_object_agg(attname, json_build_object(
  'distinct', n_distinct, 'nulls', null_frac, 'width', avg_width, 'correlation', correlation,
  'common', CASE WHEN avg_width < 256 THEN to_json(most_common_vals)::text END,
  'shares', most_common_freqs,
  'histogram', CASE WHEN avg_width < 256 THEN to_json(histogram_bounds)::text END)
  ORDER BY inherited)
FROM pg_stats WHERE schemaname = n.nspname AND tablename = c.relname)"""


def _first_table(is_named: str) -> str:
    """The one that the `wanted` name leads to. A schema's exact spelling comes first."""
    return f"""(
  SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE {is_named} AND {_READABLE} AND CASE WHEN wanted.schema IS NULL
    THEN n.nspname = ANY(current_schemas(false))
    ELSE lower(n.nspname::text) = lower(wanted.schema) END
  ORDER BY n.nspname <> wanted.schema,
    CASE WHEN wanted.schema IS NULL THEN array_position(current_schemas(false), n.nspname) END,
    n.oid, c.oid LIMIT 1)"""


# Only its plan tells which of a materialized view's numerics are inexact.
_MATERIALIZED_QUERY = """CASE WHEN c.relkind = 'm' THEN (
  SELECT rtrim(pg_get_viewdef(attrelid), ';') FROM pg_attribute
  WHERE attrelid = c.oid AND atttypid = 'pg_catalog.numeric'::regtype AND atttypmod < 0
  LIMIT 1) END"""


def tables(names: Sequence[TableName]) -> str:
    """For each name that has a table, its position and all about the table, as JSON.

    The server plans it once for all of them. The exact spelling of a name comes first.
    """
    rows = ", ".join(
        f"({position}, {string(name.name)}, "
        f"{'NULL' if name.schema is None else string(name.schema)}, {written(name)})"
        for position, name in enumerate(names)
    )
    return f"""
WITH named AS MATERIALIZED (
  SELECT position, written, schema IS NULL AS is_bare, coalesce(
    {_first_table("c.relname = wanted.name")},
    {_first_table("lower(c.relname::text) = lower(wanted.name)")}) AS oid
  FROM (
    SELECT position, name::text COLLATE "C", schema::text COLLATE "C", written
    FROM (VALUES {rows}) AS v (position, name, schema, written)) AS wanted)
SELECT position, (SELECT json_build_object(
  'oid', c.oid::int8, 'schema', n.nspname, 'name', c.relname, 'kind', c.relkind,
  'inherited', c.relhassubclass, 'whole', has_table_privilege(c.oid, 'SELECT'),
  'secured', row_security_active(c.oid), 'tuples', c.reltuples, 'counted_pages', c.relpages,
  'foreign', c.relkind = 'f' OR c.relkind = 'p' AND EXISTS (
    SELECT FROM pg_foreign_table JOIN pg_inherits ON inhrelid = ftrelid),
  'heap', c.relam = 2, 'pages', {pages("c.oid")},
  'rows_beneath', CASE WHEN c.relkind = 'v' OR c.relhassubclass OR c.relkind = 'p'
    THEN {rows_beneath("c.oid")} END,
  'changed_rows', CASE WHEN {_HAS_QUICK_COUNTS} THEN pg_stat_get_mod_since_analyze(c.oid) END,
  'toasted', coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)) > 0, false),
  'enums', {_ENUMS}::int8[],
  'numbers', ARRAY(
    SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum),
  'fingerprint', {fingerprint("c.oid", "named.written", "named.is_bare", enum_labels(_ENUMS))},
  'query', {_MATERIALIZED_QUERY},
  'columns', {_COLUMNS}, 'indexes', {_INDEXES}, 'statistics', {_STATISTICS})::text
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = named.oid)
FROM named WHERE oid IS NOT NULL"""


def pages(oid: str) -> str:
    return f"pg_relation_size({oid}) / current_setting('block_size')::int4"


def rows_beneath(oid: str) -> str:
    """The server's running count of the rows of a parent's or a view's tables. It locks none."""
    return f"""(
WITH RECURSIVE beneath (oid) AS (
  SELECT {oid}::oid
  UNION
  SELECT part.oid FROM beneath, LATERAL (
    (SELECT inhrelid FROM pg_inherits WHERE inhparent = beneath.oid
     ORDER BY inhrelid DESC LIMIT {_COUNTED_TABLES})
    UNION ALL
    SELECT refobjid FROM pg_depend
    WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass
      AND objid = (SELECT min(oid) FROM pg_rewrite WHERE ev_class = beneath.oid)) part (oid))
SELECT sum(CASE WHEN {_HAS_QUICK_COUNTS} THEN pg_stat_get_live_tuples(b.oid)
  ELSE (SELECT greatest(reltuples, 0)::int8 FROM pg_class WHERE oid = b.oid) END)
FROM (SELECT oid FROM beneath LIMIT {_COUNTED_TABLES}) b)"""


def result_types(reference: str, modifiers: list[int]) -> str:
    """The type of each column of a subquery, as JSON, without running it."""
    aliases = [f"c{position}" for position in range(len(modifiers))]
    listed = ", ".join(
        f"({position}, pg_typeof(q.{alias})::oid, {modifier})"
        for position, (alias, modifier) in enumerate(zip(aliases, modifiers, strict=True))
    )
    return f"""
SELECT json_agg(json_build_object(
  'declared', format_type(v.type, nullif(v.modifier, -1)),
  'bytewise', NOT EXISTS (SELECT FROM pg_collation WHERE NOT collisdeterministic),
  'chain', {type_chain("v.type", "v.modifier")}) ORDER BY v.position)::text
FROM (SELECT) one
  LEFT JOIN (SELECT * FROM {reference} AS q LIMIT 0) q ({", ".join(aliases)}) ON TRUE,
  LATERAL (VALUES {listed}) v (position, type, modifier)"""
