"""The state folder: one SQLite file, in which a checkpoint is one transaction."""

import fcntl
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seawall.errors import SeawallError, cause
from seawall.inputs import Input, Totals
from seawall.results import Report
from seawall.service.following import Marks
from seawall.service.snapshots import Blobs, decode, encode
from seawall.service.tracks import Track
from seawall.support.databases import Database

VERSION = 1
MOST_SHOWN = 1000
_SCHEMA = (
    "CREATE TABLE reports (id TEXT PRIMARY KEY, is_incident INTEGER NOT NULL, status TEXT NOT NULL,"
    " start TEXT NOT NULL, json TEXT NOT NULL, stored TEXT NOT NULL)",
    "CREATE TABLE checkpoint (only INTEGER PRIMARY KEY CHECK (only = 1), tree TEXT NOT NULL)",
    "CREATE TABLE blobs (name TEXT PRIMARY KEY, data BLOB NOT NULL)",
)


@dataclass(frozen=True)
class Filed:
    report: Report
    status: str
    """`open`, `ended`, or `final` once nothing can change it."""


@dataclass
class Checkpoint:
    tracks: dict[str, Track] = field(default_factory=dict)
    totals: Totals = field(default_factory=Totals)
    marks: Marks = field(default_factory=Marks)
    feeds: dict[str, tuple[Input, Any]] = field(default_factory=dict)


class State:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._lock = (folder / "lock").open("a")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise SeawallError(f"{folder}: another seawall is watching with this state") from error
        except OSError as error:
            raise SeawallError(f"{folder}: {cause(error)}") from error
        self._database = Database(folder / "state.db", VERSION, _SCHEMA)

    def load(self) -> tuple[Checkpoint, dict[str, Filed]]:
        """The last checkpoint, and the latest reports by their id."""
        with self._database.transaction() as tables:
            trees = tables.execute("SELECT tree FROM checkpoint").fetchall()
            packed = tables.execute("SELECT name, data FROM blobs").fetchall()
            rows = tables.execute(
                "SELECT id, status, stored FROM reports ORDER BY status = 'final', start DESC"
            ).fetchmany(10 * MOST_SHOWN)
        try:
            reports = {id: Filed(decode(json.loads(stored), {}), status) for id, status, stored in rows}
            return Checkpoint(
                **decode(json.loads(trees[0][0]), dict(packed))
            ) if trees else Checkpoint(), reports
        except Exception as error:
            # Damage can surface in any of the libraries that read a blob.
            raise SeawallError(
                f"{self.folder / 'state.db'} is damaged ({error}); move it away to start afresh"
            ) from error

    def save(self, checkpoint: Checkpoint, changed: Iterable[Filed], withdrawn: Iterable[str]) -> None:
        with self._database.transaction() as tables:
            stored = {name for (name,) in tables.execute("SELECT name FROM blobs")}
            tree = json.dumps(encode(vars(checkpoint), blobs := Blobs(stored)))
            tables.executemany("DELETE FROM blobs WHERE name = ?", ([name] for name in stored - blobs.names))
            tables.executemany("INSERT INTO blobs VALUES (?, ?)", blobs.new.items())
            tables.execute("REPLACE INTO checkpoint VALUES (1, ?)", [tree])
            tables.executemany("DELETE FROM reports WHERE id = ?", ([id] for id in withdrawn))
            tables.executemany("REPLACE INTO reports VALUES (?, ?, ?, ?, ?, ?)", map(_row, changed))


def _row(filed: Filed) -> tuple[Any, ...]:
    report = filed.report
    stored = json.dumps(encode(report, Blobs()))
    return (
        report.id,
        hasattr(report, "severity"),
        filed.status,
        report.start.isoformat(),
        report.model_dump_json(),
        stored,
    )
