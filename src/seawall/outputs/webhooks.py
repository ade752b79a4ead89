"""Alerts wait on disk until their receiver has taken them: at least once, and in order."""

import random
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import httpx

from seawall.errors import SeawallError
from seawall.outputs.ocsf import Activity
from seawall.outputs.receivers import THREAD_NAME, Receiver, receivers
from seawall.results import Incident
from seawall.support.databases import Database

_VERSION = 1
_SCHEMA = (
    """CREATE TABLE alerts (
        id INTEGER PRIMARY KEY AUTOINCREMENT, receiver TEXT, delivery TEXT, activity TEXT, queued REAL, body TEXT
    )""",
    "CREATE INDEX alerts_in_order ON alerts (receiver, id, activity)",
    "CREATE TABLE counts (name TEXT PRIMARY KEY, value INTEGER)",
)
_COUNTS = ("sent", "retried", "refused", "dropped")
_KEPT_SECONDS = 7 * 86_400
_LONGEST_BACKOFF = 300
_TIMEOUT = 10


class Outbox:
    """Each receiver has its own queue of `capacity` alerts and its own thread, so none can delay another."""

    def __init__(
        self,
        database: Path,
        urls: Sequence[str],
        *,
        capacity: int = 10_000,
        first_backoff: float = 1,
        tell: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`tell` hears when a receiver begins to fail, and when it recovers."""
        self._tell = tell
        self._receivers = {receiver.key: receiver for receiver in receivers(urls)}
        self._database = Database(database, _VERSION, _SCHEMA)
        self._capacity, self._first_backoff = capacity, first_backoff
        self._problems: dict[str, str] = {}
        self._threads: list[threading.Thread] = []
        self._stopping = threading.Event()
        # Held around every transaction, which spares the threads SQLite's slow polling for its own lock.
        self._changed = threading.Condition()
        with self._database.transaction() as tables:
            # This also clears what was left for a receiver that is no longer named.
            stale = tables.execute("DELETE FROM alerts WHERE queued < ?", [time.time() - _KEPT_SECONDS])
            _count(tables, "dropped", stale.rowcount)

    def put(self, incident: Incident, activity: Activity) -> None:
        """Store an alert for every receiver. It never waits for the network."""
        bodies = {key: receiver.body(incident, activity) for key, receiver in self._receivers.items()}
        if not bodies:
            return
        with self._changed, self._database.transaction() as tables:
            for key, body in bodies.items():
                tables.execute(
                    "INSERT INTO alerts VALUES (NULL, ?, ?, ?, ?, ?)",
                    [key, str(uuid.uuid4()), activity, time.time(), body],
                )
                if (excess := _waiting(tables, key) - self._capacity) > 0:
                    # News of a change goes first, since the incident's next alert tells it too.
                    tables.execute(
                        """DELETE FROM alerts WHERE id IN (
                            SELECT id FROM alerts WHERE receiver = ? ORDER BY activity != 'changed', id LIMIT ?
                        )""",
                        [key, excess],
                    )
                    _count(tables, "dropped", excess)
            self._changed.notify_all()

    def start(self) -> None:
        if self._threads:
            return
        self._stopping = threading.Event()
        try:
            clients = [httpx.Client(timeout=_TIMEOUT) for _ in self._receivers]
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise SeawallError(
                "webhooks: check the HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE variables"
            ) from error
        for receiver, client in zip(self._receivers.values(), clients, strict=True):
            arguments = (receiver, client, self._stopping)
            self._threads.append(threading.Thread(None, self._serve, THREAD_NAME, arguments, daemon=True))
            self._threads[-1].start()

    def stop(self, timeout: float) -> None:
        """Wait only for the requests under way. What is queued stays for the next start."""
        deadline = time.monotonic() + timeout
        with self._changed:
            self._stopping.set()
            self._changed.notify_all()
        while self._threads:
            self._threads.pop().join(max(deadline - time.monotonic(), 0))

    def drain(self, timeout: float) -> int:
        """Send until nothing is queued or the time is up, and return how many alerts are left."""
        self.start()
        with self._changed:
            self._changed.wait_for(lambda: not self.counts()["queued"], timeout)
            return self.counts()["queued"]

    def counts(self) -> dict[str, int]:
        """`queued` now, and `sent`, `retried`, `refused` and `dropped` since the file was made."""
        with self._changed, self._database.transaction() as tables:
            queued = sum(_waiting(tables, key) for key in self._receivers)
            return (
                {"queued": queued} | dict.fromkeys(_COUNTS, 0) | dict(tables.execute("SELECT * FROM counts"))
            )

    def problems(self) -> list[str]:
        """Why the last attempt failed, for each receiver where it did."""
        return [f"{name}: {reason}" for name, reason in sorted(self._problems.copy().items())]

    def _note(self, receiver: Receiver, problem: str | None) -> None:
        if problem != self._problems.get(receiver.name):
            self._tell(f"{receiver.name}: {problem or 'it takes alerts again'}")
        if problem:
            self._problems[receiver.name] = problem
        else:
            self._problems.pop(receiver.name, None)

    def _serve(self, receiver: Receiver, client: httpx.Client, stopping: threading.Event) -> None:
        backoff = self._first_backoff
        with client:
            while not stopping.is_set():
                try:
                    pause = self._attempt(receiver, client, stopping)
                except SeawallError as error:
                    self._note(receiver, str(error))
                    pause = 0
                if pause is None:
                    backoff = self._first_backoff
                else:
                    stopping.wait(max(pause, backoff * random.uniform(0.75, 1)))
                    backoff = min(2 * backoff, _LONGEST_BACKOFF)

    def _attempt(self, receiver: Receiver, client: httpx.Client, stopping: threading.Event) -> float | None:
        """Send the oldest alert. If it must be sent again, return the pause that the receiver asked for."""
        with self._changed:
            with self._database.transaction() as tables:
                query = "SELECT id, delivery, body FROM alerts WHERE receiver = ? ORDER BY id LIMIT 1"
                alert = tables.execute(query, [receiver.key]).fetchone()
            if not alert:
                if not stopping.is_set():
                    self._changed.wait()
                return None
        number, delivery, body = alert
        failure = receiver.send(client, body, delivery)
        self._note(receiver, failure.reason if failure else None)
        with self._changed, self._database.transaction() as tables:
            if failure and not failure.final:
                _count(tables, "retried")
                return failure.retry_after
            if not tables.execute("DELETE FROM alerts WHERE id = ?", [number]).rowcount:
                # It was pushed out of a full queue while on its way.
                _count(tables, "dropped", -1)
            _count(tables, "refused" if failure else "sent")
            self._changed.notify_all()
        return None


def _waiting(tables: sqlite3.Connection, receiver: str) -> int:
    return int(tables.execute("SELECT count(*) FROM alerts WHERE receiver = ?", [receiver]).fetchone()[0])


def _count(tables: sqlite3.Connection, name: str, more: int = 1) -> None:
    if more:
        tables.execute(
            "INSERT INTO counts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = value + excluded.value",
            [name, more],
        )
