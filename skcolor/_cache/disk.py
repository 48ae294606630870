"""The disk store: checksummed values in SQLite, with a size limit."""

import sqlite3
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import xxhash

from skcolor._utils import split_into_chunks

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB UNIQUE, checksum BLOB, value BLOB);
CREATE TABLE IF NOT EXISTS tags (tag BLOB, id INTEGER, PRIMARY KEY (tag, id)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tags_by_id ON tags (id);
"""
# SQLITE_ERROR reports a table or a column that is missing from the schema.
_CORRUPTION_CODES = {
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_NOTADB,
}
_LOCK_TIMEOUT_SECONDS = 600
_LOCK_POLL_SECONDS = 0.1  # Python handles Ctrl-C only between SQLite's waits.
_MAX_REPAIRS = 3  # Another process may be repairing the same file.
_TAGS_PER_QUERY = 500
_FILL_AFTER_EVICTION = 0.9

Transaction = Callable[[sqlite3.Connection], Any]


def _get_error_code(error: Exception) -> int:
    # A corrupt schema can make SQLite's own error message invalid UTF-8.
    if isinstance(error, UnicodeDecodeError):
        return sqlite3.SQLITE_CORRUPT
    code = getattr(error, "sqlite_errorcode", 0)
    return sqlite3.SQLITE_BUSY if code == sqlite3.SQLITE_READONLY_DBMOVED else code & 0xFF


class DiskStore:
    """A store that holds no connection between calls, so it is safe in threads and forks."""

    def __init__(self, directory: str, max_bytes: int) -> None:
        self.directory = directory
        self.path = Path(directory, "skcolor-cache.sqlite")
        self._max_bytes = max_bytes

    def _execute(self, transaction: Transaction, script: str = "") -> Any:
        deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
        while True:
            try:
                with closing(sqlite3.connect(self.path, timeout=_LOCK_POLL_SECONDS)) as database:
                    # The journal survives a killed process, and checksums detect a power failure.
                    database.executescript(f"PRAGMA synchronous = OFF; {script}")
                    with database:
                        return transaction(database)
            except sqlite3.OperationalError as error:
                if _get_error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise

    def _run_transaction(self, transaction: Transaction, repair_count: int = 0) -> Any:
        try:
            with suppress(sqlite3.OperationalError):  # The directory or the schema may not exist.
                return self._execute(transaction)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            return self._execute(transaction, _SCHEMA)
        except (sqlite3.DatabaseError, OSError, UnicodeDecodeError) as error:
            if _get_error_code(error) not in _CORRUPTION_CODES or repair_count == _MAX_REPAIRS:
                raise OSError(
                    f"Cannot use the cache directory {self.directory}: {error}. Its finished work "
                    "is kept. Free disk space, make it writable, or choose another directory."
                ) from error
            self._warn_corrupt(f"is corrupt or from another version ({error}), and was emptied")
            self.path.unlink(missing_ok=True)
            return self._run_transaction(transaction, repair_count + 1)

    def _warn_corrupt(self, description: str) -> None:
        warnings.warn(f"The cache {self.path} {description}. Results are recomputed.", stacklevel=2)

    def get(self, key: bytes) -> bytes | None:
        query = "SELECT checksum, CAST(value AS BLOB) FROM entries WHERE key = ?"
        row = self._run_transaction(lambda database: database.execute(query, (key,)).fetchone())
        if row is None:
            return None
        checksum, value = row
        if value and checksum == xxhash.xxh3_128_digest(key + value):
            return value
        self.discard_corrupt(key)
        return None

    def discard_corrupt(self, key: bytes) -> None:
        """Warn that the entry of `key` is corrupt, and delete it."""
        self._warn_corrupt("has a corrupt entry")
        query = "DELETE FROM entries WHERE key = ?"
        self._run_transaction(lambda database: database.execute(query, (key,)))

    def put(self, key: bytes, value: bytes, tags: Iterable[bytes] = ()) -> None:
        """Store `value`, unless it exceeds the size limit or SQLite's limit for one row."""
        row = key, xxhash.xxh3_128_digest(key + value), value

        def insert_entry(database: sqlite3.Connection) -> None:
            max_length = min(database.getlimit(sqlite3.SQLITE_LIMIT_LENGTH) - 100, self._max_bytes)
            if len(value) > max_length:
                return
            cursor = database.execute("INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?)", row)
            if cursor.rowcount:
                tag_rows = [(tag, cursor.lastrowid) for tag in tags]
                database.executemany("INSERT OR IGNORE INTO tags VALUES (?, ?)", tag_rows)
                self._evict_excess(database)

        self._run_transaction(insert_entry)

    def _evict_excess(self, database: sqlite3.Connection) -> None:
        """Delete random entries, which unlike the oldest ones does not defeat a cyclic scan."""

        def get_used_bytes() -> int:
            page_count, free_count, page_size = (
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
            return (page_count - free_count) * page_size

        if get_used_bytes() <= self._max_bytes:
            return
        for row in database.execute("SELECT id FROM entries ORDER BY random()").fetchall():
            database.execute("DELETE FROM entries WHERE id = ?", row)
            database.execute("DELETE FROM tags WHERE id = ?", row)
            if get_used_bytes() <= _FILL_AFTER_EVICTION * self._max_bytes:
                break

    def find_keys(self, tags: list[bytes], after_id: int = 0) -> tuple[set[bytes], int]:
        """Return the keys with any of `tags` and an id over `after_id`, and the last id."""

        def select_keys(database: sqlite3.Connection) -> tuple[set[bytes], int]:
            last_id = database.execute("SELECT max(id) FROM entries").fetchone()[0] or 0
            join = "SELECT CAST(key AS BLOB), tag FROM tags JOIN entries USING (id) WHERE"
            if after_id:  # Few entries are new, so reading all their tags is faster.
                rows = database.execute(f"{join} id > ?", (after_id,)).fetchall()
            else:
                rows = []
                for chunk in split_into_chunks(tags, _TAGS_PER_QUERY):
                    rows += database.execute(f"{join} tag IN ({','.join('?' * len(chunk))})", chunk)
            tag_set = set(tags)
            return {key for key, tag in rows if tag in tag_set}, last_id

        return self._run_transaction(select_keys)
