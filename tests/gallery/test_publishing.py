"""`publish`, against a PostgreSQL server that the tests start."""

import os

import numpy as np
import psycopg
import pytest
from support.helpers import make_clustered_vectors
from support.postgres import PASSWORD, PROGRAMS, run_postgres

from lookalike import Gallery
from lookalike.core.exceptions import GalleryError
from lookalike.gallery import publishing

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server_url():
    if not PROGRAMS.is_dir() and not os.environ.get("LOOKALIKE_REQUIRE_POSTGRES"):
        pytest.skip("'make test' installs PostgreSQL, if micromamba is on the PATH")
    with run_postgres() as url:
        yield url


@pytest.fixture
def database(server_url):
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield connection


@pytest.fixture
def gallery(empty_gallery):
    vectors, labels = make_clustered_vectors(5, 2)
    metadata = [{"title": "Rob'); DROP TABLE x;\0", "price": index} for index in range(10)]
    empty_gallery.add_vectors(vectors, labels=labels, metadata=metadata)
    return empty_gallery


def test_a_table_follows_the_gallery(gallery, database, server_url, cli):
    assert cli("gallery", "publish", gallery.path, server_url, "--json").rows[0]["added"] == 10
    nearest = """SELECT label, title FROM lookalike_items WHERE (metadata->>'price')::int > 0
        ORDER BY embedding <=> (SELECT embedding FROM lookalike_items WHERE id = 1) LIMIT 1"""
    assert database.execute(nearest).fetchall() == [("0", "Rob'); DROP TABLE x;")]
    database.execute(
        "ALTER TABLE lookalike_items ADD own text; UPDATE lookalike_items SET own = 'x'"
    )
    gallery.edit(1, new_label="new")
    gallery.remove(2)
    gallery.add_vectors(np.ones(128))
    changes = gallery.publish(server_url)
    assert (changes.added, changes.updated, changes.removed, changes.unchanged) == (1, 1, 1, 8)
    rows = database.execute("SELECT id, label, own FROM lookalike_items ORDER BY id").fetchall()
    assert rows == [(item.id, item.label, "x" if item.id < 11 else None) for item in gallery.list()]


def test_an_interrupted_run_changes_nothing(gallery, database, server_url, monkeypatch):
    gallery.publish(server_url)
    gallery.remove([1, 2, 3])
    gallery.edit(4, new_label="new")
    write_changes = publishing._write_changes

    def write_and_disconnect(connection, *arguments):
        changes = write_changes(connection, *arguments)
        database.execute("SELECT pg_terminate_backend(%s, 5000)", [connection.info.backend_pid])
        return changes

    monkeypatch.setattr(publishing, "_write_changes", write_and_disconnect)
    with pytest.raises(GalleryError, match="Nothing was published"):
        gallery.publish(server_url)
    assert database.execute("SELECT count(*), max(label) FROM lookalike_items").fetchone() == (
        10,
        "4",
    )


def test_other_tables_and_other_models_are_refused(gallery, database, server_url, other_model):
    database.execute("CREATE TABLE orders (id int); INSERT INTO orders VALUES (7)")
    with pytest.raises(GalleryError, match="not made by Lookalike"):
        gallery.publish(server_url, table="public.orders")
    assert database.execute("TABLE orders").fetchall() == [(7,)]
    gallery.publish(server_url)
    with (
        Gallery(gallery.path.with_name("other"), other_model) as other,
        pytest.raises(GalleryError, match="another model"),
    ):
        other.publish(server_url)
    assert database.execute("SELECT count(*) FROM lookalike_items").fetchone() == (10,)


@pytest.mark.parametrize(
    "password", ["wrong-secret", "a@secret", "a/secret", "%secret", "a secret"]
)
def test_no_password_is_printed(gallery, server_url, cli, password):
    result = cli("gallery", "publish", gallery.path, server_url.replace(PASSWORD, password))
    assert result.status == 2
    assert "secret" not in result.stdout + result.stderr
