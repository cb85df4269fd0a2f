"""The schema. A new gallery is made in format 1, and migrated like any other."""

from lookalike.gallery.storage.connection import Database

APPLICATION_ID = int.from_bytes(b"LKAL")

# An id always stands for one image, so an index needs only additions and removals. `original` is
# the image itself, where no file holds it, for an upgrade to embed again.
FORMAT_1 = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT, label TEXT, path BLOB, box TEXT,
    metadata TEXT NOT NULL, hash BLOB, stamp TEXT
);
CREATE INDEX items_by_label ON items (label) WHERE label IS NOT NULL;
CREATE INDEX items_by_path ON items (path) WHERE path IS NOT NULL;
CREATE INDEX items_by_hash ON items (hash) WHERE hash IS NOT NULL;
CREATE TABLE pictures (id INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
    thumbnail BLOB NOT NULL, original BLOB);
CREATE TABLE vectors (id INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE, vector BLOB);
CREATE TABLE next_vectors (id INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE, vector BLOB)
"""
# Migrations only add to the schema, so a gallery can be searched unmigrated, and read-only.
MIGRATIONS = {
    2: r"""
    ALTER TABLE items ADD COLUMN label_is_explicit INTEGER NOT NULL DEFAULT 1;
    UPDATE items SET label_is_explicit = 0 WHERE path IS NOT NULL AND (label IS NULL OR instr(
        replace(fold_text(path), '\', '/'), '/' || fold_text(CAST(label AS BLOB)) || '/'
    ));
    CREATE TABLE missing_items (
        id INTEGER PRIMARY KEY, label TEXT, path BLOB, box TEXT, metadata TEXT NOT NULL,
        hash BLOB, stamp TEXT, label_is_explicit INTEGER NOT NULL
    );
    CREATE INDEX missing_items_by_path ON missing_items (path);
    CREATE INDEX missing_items_by_hash ON missing_items (hash);
    CREATE TABLE exclusions (digest BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE directories (path BLOB, target BLOB, PRIMARY KEY (path, target)) WITHOUT ROWID;
    CREATE TABLE features (id INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        is_studio INTEGER NOT NULL, keypoints BLOB NOT NULL);
    CREATE INDEX features_by_style ON features (is_studio);
    CREATE TABLE words (id INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        text TEXT NOT NULL, vector BLOB);
    CREATE INDEX words_by_text ON words (text);
    DELETE FROM settings WHERE name = 'fitted_at';
    INSERT INTO settings VALUES ('restored', '0')
    """,
    # A listing without a feed is a photo added by hand, with the metadata that it has inherited.
    3: """
    CREATE TABLE feeds (id INTEGER PRIMARY KEY, path BLOB NOT NULL, headings TEXT NOT NULL);
    CREATE TABLE listings (id INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        feed INTEGER, inherited TEXT);
    CREATE INDEX listings_by_feed ON listings (feed);
    CREATE TABLE edits (kind TEXT, key BLOB, label TEXT, metadata TEXT NOT NULL,
        PRIMARY KEY (kind, key)) WITHOUT ROWID;
    INSERT INTO settings VALUES ('edited', '0')
    """,
}
FORMAT_VERSION = max(MIGRATIONS)


def read_version(database: Database) -> int:
    return database.query_value("PRAGMA user_version")


def migrate(database: Database) -> None:
    """Bring a gallery to the current format. Call it inside a write transaction."""
    for version in range(read_version(database) + 1, FORMAT_VERSION + 1):
        for statement in MIGRATIONS[version].split(";"):
            database.query(statement)
        database.query(f"PRAGMA user_version = {version}")
