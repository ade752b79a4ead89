"""Applying rules to a live firewall: each is recorded first, expires, and can be undone."""

import math
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from seawall.errors import SeawallError
from seawall.respond import firewalls, fitting, safety
from seawall.respond.advice import Advice
from seawall.respond.register import Entry, Register
from seawall.results import Incident
from seawall.settings import Settings, validated

LONGEST_LIFETIME = 30 * 86_400


class Enforcer:
    """Makes one firewall match the register. Threads and processes may share a `state` folder."""

    def __init__(
        self,
        target: str,
        state: Path,
        settings: Settings,
        own: Sequence[str] = (),
        lifetime_seconds: int = 3600,
    ) -> None:
        self._firewall = firewalls.named(target)
        if not self._firewall.driver:
            able = [name for name, firewall in firewalls.FIREWALLS.items() if firewall.driver]
            raise SeawallError(f"rules for {target} can only be printed; {' and '.join(able)} can be applied")
        if not 0 < lifetime_seconds <= LONGEST_LIFETIME:
            raise SeawallError("a rule must last between a second and 30 days")
        self.driver = self._firewall.driver(settings)
        self.own = own
        """May be replaced, as more of the user's addresses become known."""
        self._settings, self._lifetime = settings, lifetime_seconds
        self._register = Register(state, self.driver.place, target, self.driver.settings)
        self._installed: object = None
        self._checked = -math.inf

    def apply(self, incident: Incident) -> list[str]:
        """Put an incident's rules in force or renew them, unless the user has undone them."""
        advice = validated(Advice, incident.model_dump(), f"incident {incident.id}")
        with self._register.locked():
            if advice.id in self._register.undone():
                return [f"incident {advice.id}: its rules were undone, so they are not applied again"]
            return self._apply([advice])

    def apply_all(self, incidents: Sequence[Advice]) -> list[str]:
        """At the user's own request, so also those that were undone."""
        with self._register.locked():
            return self._apply(incidents)

    def reconcile(self) -> None:
        """Remove what has expired, and restore what is missing from the firewall."""
        with self._register.locked():
            if not self._register.in_use():
                return
            entries = self._register.live()
            if self._summary(entries) == self._installed and entries:
                if time.monotonic() < self._checked + self.driver.check_seconds:
                    return
                self._checked = time.monotonic()
                if self.driver.intact(self._register.owner):
                    return
                self._installed = None
            self._install(entries)

    def undo(self, incident: str | None = None) -> list[str]:
        """Remove one incident's rules, or all."""
        with self._register.locked():
            entries = self._register.live()
            gone = [entry for entry in entries if incident in (None, entry.incident.id)]
            # Recorded first, so that if the firewall fails now the next reconcile finishes the job.
            self._register.mark_undone({entry.incident.id for entry in gone})
            if self._register.in_use():
                self._install(self._register.live())
        place = self.driver.place
        return [f"incident {one.incident.id}: removed from {place}: {one.words}" for one in gone if one.words]

    def active(self) -> list[dict[str, Any]]:
        return [
            {"incident": entry.incident.id, "rule": entry.words, "expires": _time(entry.expires)}
            | {"firewall": self.driver.place}
            for entry in self._register.live()
            if entry.words
        ]

    def _declared(self) -> list[str]:
        return sorted(set(map(str, safety.declared(self._settings, self.own))))

    def _summary(self, entries: Iterable[Entry]) -> object:
        """Changes whenever the firewall must."""
        timed = self.driver.expires_by_itself
        rules = {
            entry.key: (entry.incident, entry.rule, entry.spared, timed and entry.expires)
            for entry in entries
        }
        return rules, self._declared()

    def _apply(self, incidents: Sequence[Advice]) -> list[str]:
        before = self._register.live()
        if self._summary(before) != self._installed:
            # Another process may have changed the firewall along with the register.
            self._installed = None
        entries = {entry.key: entry for entry in before}
        expires, spared = time.time() + self._lifetime, self._declared()
        for incident in incidents:
            head = incident.model_copy(update={"rules": []})
            # Earlier rules run their course: an attack that they silence is not one that has ended.
            entries |= {
                key: old.updated(incident=head) for key, old in entries.items() if old.incident.id == head.id
            }
            for rule in incident.rules:
                new = Entry(incident=head, rule=rule, spared=spared, expires=expires)
                entries[new.key] = new.renewing(entries.get(new.key))
        if not entries:
            return []
        self._register.write(entries.values())
        try:
            outcomes, remarks = self._install(list(entries.values()))
        except SeawallError:
            self._register.write(before)
            raise
        asked = {incident.id for incident in incidents}
        told = [
            sentence
            for outcome in outcomes
            if outcome.asked.incident.id in asked
            for sentence in outcome.sentences(
                f"applied to {self.driver.place} until {_time(outcome.asked.expires)}"
            )
        ]
        return [*told, *remarks]

    def _install(self, entries: list[Entry]) -> tuple[list[fitting.Outcome], list[str]]:
        """Every rule is vetted afresh, so an address that is allowed today is freed from yesterday's rule."""
        declared = self._declared()
        spared = safety.spared(
            self._settings, {*declared, *(net for entry in entries for net in entry.spared)}
        )
        asked = {entry.key: fitting.block(entry.incident, entry.rule, entry.expires) for entry in entries}
        outcomes = fitting.fit(asked.values(), self._firewall, spared)
        words = {id(outcome.asked): outcome.kept.in_words() for outcome in outcomes if outcome.kept}
        kept = [
            entry.updated(words=words[id(asked[entry.key])], spared=sorted({*entry.spared, *declared}))
            for entry in entries
            if id(asked[entry.key]) in words
        ]
        remarks = []
        # A firewall that keeps no time need not hear of a renewal.
        if not kept or self._summary(kept) != self._installed:
            self._installed = None
            remarks = self.driver.install(self._register.owner, fitting.kept_blocks(outcomes), spared)
            self._installed, self._checked = self._summary(kept), time.monotonic()
        self._register.write(kept, installed=True)
        return outcomes, remarks


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
