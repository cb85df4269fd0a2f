"""Keeping a PostgreSQL table in step with a gallery."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import psycopg
from pgvector.psycopg import register_vector
from psycopg import sql

from lookalike.core.arrays import Vectors
from lookalike.core.exceptions import GalleryError, SettingError
from lookalike.core.files import escape_surrogates
from lookalike.gallery.results import Changes, Item
from lookalike.gallery.storage import Repository, Settings

MARKER = "Published by Lookalike from the model "  # the table's comment, before the fingerprint
MAX_INDEXED_DIMENSIONS = 2000  # pgvector's limit
OPERATOR_CLASSES = {"euclidean": "vector_l2_ops", "weighted-l1": "vector_l1_ops"}
COLUMNS = {
    "id": "int8",
    "label": "text",
    "title": "text",
    "path": "text",
    "metadata": "jsonb",
    "embedding": "vector",
    "digest": "bytea",
}
TABLE_NAME = re.compile(r"([a-z_][a-z0-9_]{0,62}\.)?[a-z_][a-z0-9_]{0,62}")
CONNECT_TIMEOUT_SECONDS = 15
BAD_URL = (
    "`url` is not a PostgreSQL address. Write it like postgresql://user@host/database, with any "
    "@, / or % in a password percent-encoded, or put the password in PGPASSWORD."
)


def publish_items(repository: Repository, url: str, table: str, dimensions: int) -> Changes:
    """One transaction on each side, so the table always shows one state of the gallery."""
    if not TABLE_NAME.fullmatch(table):
        raise SettingError("`table` must be lower-case letters, digits and _, after any 'schema.'.")
    parameters = _parse_url(url)
    try:
        with psycopg.connect(**parameters) as connection, repository.transaction():
            name = sql.Identifier(*table.split("."))
            is_new = _prepare_table(connection, table, repository.read_settings(), dimensions)
            changes = _write_changes(connection, name, repository)
            if is_new:
                _create_indexes(connection, name, repository.read_settings(), dimensions)
            return changes
    except psycopg.Error as error:
        cause = " ".join(str(error).split()[:60]).rstrip(".")
        if password := parameters.get("password") or os.environ.get("PGPASSWORD"):
            cause = cause.replace(password, "***")
        raise GalleryError(f"Nothing was published: {cause}.") from None


def _parse_url(url: str) -> dict[str, Any]:
    """libpq's own errors quote the address, and it takes a misplaced password for a host."""
    try:
        parameters = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error, ValueError:
        raise SettingError(BAD_URL) from None
    address = unquote("".join(str(parameters.get(key, "")) for key in ("host", "port", "dbname")))
    if "@" in address or not re.fullmatch(r"[\d,]*", str(parameters.get("port", ""))):
        raise SettingError(BAD_URL)
    return {"connect_timeout": CONNECT_TIMEOUT_SECONDS, **parameters}


def _prepare_table(
    connection: psycopg.Connection[Any], table: str, settings: Settings, dimensions: int
) -> bool:
    """Return whether it was created."""
    name, comment = sql.Identifier(*table.split(".")), MARKER + settings.fingerprint
    connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"lookalike {table}"])
    query = "SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass(%s)"
    rows = connection.execute(query, [name.as_string()]).fetchall()
    if rows and not (rows[0][0] or "").startswith(MARKER):
        raise GalleryError(f"The table {table} was not made by Lookalike. Choose another `table`.")
    if rows and rows[0][0] != comment:
        raise GalleryError(
            f"The table {table} holds another model's vectors. Choose another `table`, or drop it."
        )
    if not rows:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        types = COLUMNS | {"id": "int8 PRIMARY KEY", "embedding": f"vector({dimensions}) NOT NULL"}
        columns = sql.SQL(", ".join(f"{column} {kind}" for column, kind in types.items()))
        connection.execute(sql.SQL("CREATE TABLE {} ({})").format(name, columns))
        connection.execute(sql.SQL("COMMENT ON TABLE {} IS {}").format(name, comment))
    register_vector(connection)
    return not rows


def _write_changes(
    connection: psycopg.Connection[Any], name: sql.Identifier, repository: Repository
) -> Changes:
    stored = dict(
        connection.execute(sql.SQL("SELECT id, digest FROM {}").format(name), binary=True)
    )
    columns, added, updated, unchanged = sql.SQL(", ".join(COLUMNS)), 0, 0, 0
    staging = sql.SQL(
        "CREATE TEMP TABLE lookalike_changes ON COMMIT DROP AS SELECT {} FROM {} LIMIT 0"
    )
    connection.execute(staging.format(columns, name))
    with connection.cursor().copy(
        "COPY pg_temp.lookalike_changes FROM STDIN (FORMAT BINARY)"
    ) as copy:
        copy.set_types(list(COLUMNS.values()))
        for row in _iterate_rows(repository):
            if (digest := stored.pop(row[0], None)) == row[-1]:
                unchanged += 1
                continue
            copy.write_row(row)
            added, updated = added + (digest is None), updated + (digest is not None)
    # Rows are updated in place, so that the shop's own columns and foreign keys are kept.
    assignments = sql.SQL(", ".join(f"{column} = excluded.{column}" for column in COLUMNS))
    upsert = "INSERT INTO {} ({}) TABLE pg_temp.lookalike_changes ON CONFLICT (id) DO UPDATE SET {}"
    connection.execute(sql.SQL(upsert).format(name, columns, assignments))
    connection.execute(sql.SQL("DELETE FROM {} WHERE id = ANY(%s)").format(name), [list(stored)])
    return Changes(added=added, updated=updated, removed=len(stored), unchanged=unchanged)


def _iterate_rows(repository: Repository) -> Iterator[tuple[Any, ...]]:
    for ids, vectors in repository.iterate_vectors():
        yield from map(_build_row, repository.get_items(ids), vectors, strict=True)


def _build_row(item: Item, vector: Vectors) -> tuple[Any, ...]:
    cells = [_clean_value(value) for value in (item.label, item.title, item.path, item.metadata)]
    digest = hashlib.blake2b(json.dumps(cells).encode() + vector.tobytes(), digest_size=16)
    return item.id, *cells, vector, digest.digest()


def _clean_value(value: Any) -> Any:
    """PostgreSQL's text holds neither NUL nor the surrogates of an undecodable file name."""
    if isinstance(value, dict):
        return {_clean_value(key): _clean_value(element) for key, element in value.items()}
    if isinstance(value, list):
        return list(map(_clean_value, value))
    return escape_surrogates(value).replace("\0", "") if isinstance(value, str) else value


def _create_indexes(
    connection: psycopg.Connection[Any], name: sql.Identifier, settings: Settings, dimensions: int
) -> None:
    connection.execute(sql.SQL("CREATE INDEX ON {} (label)").format(name))
    if dimensions <= MAX_INDEXED_DIMENSIONS:
        operators = sql.SQL(OPERATOR_CLASSES.get(settings.distance, "vector_cosine_ops"))
        connection.execute("SET LOCAL maintenance_work_mem = '512MB'")
        connection.execute(
            sql.SQL("CREATE INDEX ON {} USING hnsw (embedding {})").format(name, operators)
        )
