"""The record of applied rules, `rules.db`. It is the truth that a firewall is made to match."""

import fcntl
import hashlib
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from seawall.errors import SeawallError, cause
from seawall.respond.advice import Advice, CheckedRule, Prefix
from seawall.settings import Settings
from seawall.support.databases import Database

Model = TypeVar("Model", bound=BaseModel)
FILE = "rules.db"
_VERSION = 1
_SCHEMA = (
    "CREATE TABLE places (place TEXT PRIMARY KEY, target TEXT, settings TEXT, owner TEXT, in_use INTEGER)",
    "CREATE TABLE rules (place TEXT, incident TEXT, expires REAL, entry TEXT)",
    "CREATE TABLE undone (place TEXT, incident TEXT, until REAL, PRIMARY KEY (place, incident))",
)
_UNDONE_SECONDS = 30 * 86_400
_MOST_SOURCES = 20_000


class Entry(BaseModel):
    incident: Advice
    rule: CheckedRule
    spared: list[Prefix]
    """Kept with the rule, so that a later run with fewer flags cannot block them."""
    expires: float
    words: str | None = None
    """What of it is in force, once the firewall has taken it."""

    @property
    def key(self) -> str:
        """The same for a rule whose list of sources or rate has changed."""
        match = self.rule.model_dump(exclude={"sources", "per_second", "stops", "collateral"})
        return hashlib.sha256(ascii((self.incident.id, bool(self.rule.sources), match)).encode()).hexdigest()

    def updated(self, **changes: Any) -> "Entry":
        return self.model_copy(update=changes)

    def renewing(self, old: "Entry | None") -> "Entry":
        """Sources stay listed: being blocked is why they have vanished from the records."""
        if not old:
            return self
        sources = list(dict.fromkeys((*self.rule.sources, *old.rule.sources)))
        rule = self.rule.model_copy(update={"sources": sources[: max(_MOST_SOURCES, len(self.rule.sources))]})
        return self.updated(rule=rule, words=old.words)


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "seawall"


def places(state: Path) -> list[tuple[str, Settings]]:
    """The target and settings of each firewall that may hold rules of ours."""
    if not (state / FILE).exists():
        return []
    with Database(state / FILE, _VERSION, _SCHEMA).transaction() as tables:
        rows = tables.execute("SELECT target, settings FROM places WHERE in_use ORDER BY place").fetchall()
    return [(target, _parsed(Settings, settings, state / FILE)) for target, settings in rows]


def _parsed(model: type[Model], text: str, path: Path) -> Model:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise SeawallError(f"{path}: a record is damaged") from error


class Register:
    """The part of the record that is about one firewall."""

    def __init__(self, state: Path, place: str, target: str, settings: Settings) -> None:
        self._database, self._place = Database(state / FILE, _VERSION, _SCHEMA), place
        self._parsed: dict[str, Entry] = {}
        with self._database.transaction() as tables:
            row = [place, target, settings.model_dump_json(exclude_defaults=True), secrets.token_hex(4)]
            tables.execute("INSERT OR IGNORE INTO places VALUES (?, ?, ?, ?, 0)", row)
            query = "SELECT owner FROM places WHERE place = ?"
            self.owner: str = tables.execute(query, [place]).fetchone()[0]
            """Marks our rules in the firewall, apart from the user's and from another state folder's."""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held while the record and the firewall change together. Readers do not wait for it."""
        path = self._database.path.with_suffix(".lock")
        with ExitStack() as stack:
            try:
                fcntl.flock(stack.enter_context(path.open("a")), fcntl.LOCK_EX)
            except OSError as error:
                raise SeawallError(f"{path}: {cause(error)}") from error
            yield

    def in_use(self) -> bool:
        """Whether the firewall may hold anything of ours, expired or half written."""
        return bool(self._column("SELECT 1 FROM places WHERE place = ? AND in_use"))

    def live(self) -> list[Entry]:
        texts = self._column(
            "SELECT entry FROM rules WHERE place = ? AND expires > ? ORDER BY rowid", time.time()
        )
        # Thousands of prefixes are slow to check, and this is asked every few seconds.
        known = self._parsed
        self._parsed = known = {
            text: known.get(text) or _parsed(Entry, text, self._database.path) for text in texts
        }
        return list(known.values())

    def undone(self) -> list[str]:
        return self._column("SELECT incident FROM undone WHERE place = ? AND until > ?", time.time())

    def write(self, entries: Iterable[Entry], *, installed: bool = False) -> None:
        rows = [(self._place, entry.incident.id, entry.expires, entry.model_dump_json()) for entry in entries]
        with self._database.transaction() as tables:
            tables.execute("DELETE FROM rules WHERE place = ?", [self._place])
            tables.executemany("INSERT INTO rules VALUES (?, ?, ?, ?)", rows)
            in_use = bool(rows) or not installed
            tables.execute("UPDATE places SET in_use = ? WHERE place = ?", [in_use, self._place])
            tables.execute(
                "DELETE FROM undone WHERE until < ? OR (place, incident) IN (SELECT place, incident FROM rules)",
                [time.time()],
            )

    def mark_undone(self, incidents: Iterable[str]) -> None:
        with self._database.transaction() as tables:
            for incident in incidents:
                tables.execute("DELETE FROM rules WHERE place = ? AND incident = ?", [self._place, incident])
                row = [self._place, incident, time.time() + _UNDONE_SECONDS]
                tables.execute("INSERT OR REPLACE INTO undone VALUES (?, ?, ?)", row)

    def _column(self, query: str, *arguments: object) -> list[Any]:
        with self._database.transaction() as tables:
            return [value for (value,) in tables.execute(query, [self._place, *arguments])]
