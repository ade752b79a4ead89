"""SQLite files under a format version, whose faults are errors that name the file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from seawall.errors import SeawallError, cause

_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


@dataclass(frozen=True)
class Database:
    path: Path
    version: int
    schema: tuple[str, ...]
    """The statements that set up a new file."""

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the block's changes, or none. Each has its own connection, so any thread may call."""
        try:
            if not self.path.exists():
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.path.touch(0o600)
            with closing(sqlite3.connect(self.path, timeout=30, isolation_level=None)) as connection:
                connection.execute("BEGIN IMMEDIATE")
                self._prepare(connection)
                yield connection
                connection.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            # Text that is no UTF-8 comes without a code, and quotes the whole cell.
            if getattr(error, "sqlite_errorname", None) in _DAMAGE or "UTF-8" in str(error):
                raise SeawallError(f"{self.path} is damaged; move it away to start afresh") from error
            raise SeawallError(f"{self.path}: {cause(error)}") from error

    def _prepare(self, connection: sqlite3.Connection) -> None:
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found == self.version:
            return
        if found or connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise SeawallError(f"{self.path}: it has format {found}, and this seawall reads {self.version}")
        for statement in (*self.schema, f"PRAGMA user_version = {self.version}"):
            connection.execute(statement)
