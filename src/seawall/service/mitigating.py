"""Applying the rules of open incidents, on a thread of its own so that a slow firewall never stalls detection."""

import threading
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from seawall.errors import SeawallError
from seawall.respond.enforcer import Enforcer
from seawall.results import Incident
from seawall.service.health import View
from seawall.settings import Settings
from seawall.support.console import tell

_RECONCILE_SECONDS = 2


class Mitigator(AbstractContextManager["Mitigator"]):
    """A rule is applied when its incident has fresh records, so it runs out once the attack has stopped."""

    def __init__(self, target: str, folder: Path, settings: Settings, lifetime: int) -> None:
        self._lifetime = lifetime
        self._enforcer = Enforcer(target, folder, settings, (), lifetime)
        self._enforcer.reconcile()
        self.active: list[dict[str, Any]] = self._enforcer.active()
        self.problem: str | None = None
        self._view: View | None = None
        self._applied: dict[str, tuple[Incident, float]] = {}
        self._told: set[str] = set()
        self._wake, self._stopping = threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join(10)

    def consider(self, view: View) -> None:
        if self._view is None:
            # What was open before this start has had its rules, which must not get a new life from a restart.
            self._applied = {incident.id: (incident, 0) for incident in view.result.incidents}
        self._view = view
        self._wake.set()

    def _run(self) -> None:
        while not self._stopping:
            self._wake.wait(_RECONCILE_SECONDS)
            self._wake.clear()
            try:
                if self._view:
                    self._apply(self._view)
                self._enforcer.reconcile()
                self.active, self.problem = self._enforcer.active(), None
            except SeawallError as error:
                self.problem = str(error)
                self._tell(str(error))

    def _apply(self, view: View) -> None:
        self._enforcer.own = view.result.own
        going = [
            it for it in view.result.incidents if it.id in view.open and it.severity != "low" and it.rules
        ]
        self._applied = {it.id: self._applied[it.id] for it in going if it.id in self._applied}
        for incident in going:
            before, at = self._applied.get(incident.id, (None, 0))
            same = before and _matches(before) == _matches(incident)
            if not before or (
                incident.end > before.end and time.time() - at > (self._lifetime / 4 if same else 5)
            ):
                for sentence in self._enforcer.apply(incident):
                    self._tell(sentence)
                self._applied[incident.id] = incident, time.time()

    def _tell(self, sentence: str) -> None:
        if sentence not in self._told:
            self._told = {*list(self._told)[:1000], sentence}
            tell(sentence)


def _matches(incident: Incident) -> list[dict[str, Any]]:
    return [rule.model_dump(exclude={"stops", "collateral", "per_second"}) for rule in incident.rules]
