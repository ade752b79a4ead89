"""The service's loop: take what has come, judge it, put it on disk, and tell whoever listens."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from threading import Event

from seawall.detect.judge import Judge
from seawall.engine.judging import Engine, without_repeats
from seawall.engine.screened import Screened
from seawall.engine.summarising import Summaries
from seawall.errors import SeawallError
from seawall.outputs.ocsf import Activity
from seawall.records import MINUTE, SECOND
from seawall.results import Incident, Result
from seawall.service.feeds import Delivery, Feed
from seawall.service.following import forget_old
from seawall.service.health import SourceHealth, View
from seawall.service.state import MOST_SHOWN, Checkpoint, Filed, State
from seawall.service.tracks import Track, typical_time
from seawall.sources.reading import add_up
from seawall.support.console import progress, tell
from seawall.words import span

TOO_LATE, NO_TRACK = "too late for its window", "from one wrong clock too many"
MAX_TRACKS = 8
_SAME_CLOCK, _SAME_REPLAY = 10 * MINUTE, 60 * MINUTE
_TICK, _SILENCE, _LEAST_PAUSE, _IDLE_PAUSE = 0.05, 0.25, 1.0, 30.0
Listener = Callable[[Incident, Activity, bool], None]
"""Told of an incident, what became of it, and whether the change is worth waking someone for."""


@dataclass
class Watcher:
    engine: Engine
    state: State
    silent_after: float
    lateness: int | None = None
    listeners: list[Listener] = field(default_factory=list)
    chores: list[Callable[[], None]] = field(default_factory=list)
    """Done after each checkpoint, and now and then."""
    stopping: Event = field(default_factory=Event)

    def __post_init__(self) -> None:
        saved, self._reports = self.state.load()
        self._tracks, self._totals, self.marks, self._saved_feeds = (
            saved.tracks,
            saved.totals,
            saved.marks,
            saved.feeds,
        )
        self._summaries: dict[str, Summaries] = {}
        self._feeds: Sequence[Feed] = ()
        self._unsaved: set[str] = set()
        self._problem: str | None = None
        self._silent: set[str] = set()
        self._started = time.time()
        forget_old(self.marks)
        for track in self._tracks.values():
            # The time for which the service was down is no silence of its sources.
            for source in (source for sources in track.sources.values() for source in sources.values()):
                source.heard = self._started
        self.view: View

    def attach(self, feeds: Sequence[Feed]) -> None:
        self._feeds = feeds
        for feed in feeds:
            if feed.account.path in self._saved_feeds:
                feed.account, saved = self._saved_feeds[feed.account.path]
                feed.account.error = None
                feed.restore(saved)
        self._publish()

    def run(self, *, until_input_ends: bool) -> None:
        published, cost, fresh, arrived = time.monotonic(), 0.0, False, 0.0
        while not self.stopping.is_set():
            if self._take_in():
                fresh, arrived = True, time.monotonic()
            else:
                self.stopping.wait(_TICK)
            if until_input_ends and all(feed.ended for feed in self._feeds):
                break
            now = time.monotonic()
            # Under load, judging and saving may take a fifth of the time and no more.
            due = now - arrived >= _SILENCE or now - published >= max(_LEAST_PAUSE, 4 * cost)
            if (fresh and due) or now - published >= min(
                _IDLE_PAUSE, self.silent_after / 2, 2 if self._problem else _IDLE_PAUSE
            ):
                self._publish()
                published, cost, fresh = time.monotonic(), time.monotonic() - now, False
        self._take_in()
        self._publish()

    def _take_in(self) -> bool:
        before = self._feed_states()
        delivered = False
        for feed in self._feeds:
            for delivery in feed.poll():
                delivered = True
                if delivery.batch.cut != "whole":
                    add_up(self._totals, delivery.batch)
                name = self._track_for(feed, delivery)
                if name is None:
                    feed.account.unuse(NO_TRACK, len(delivery.batch.records))
                    continue
                if name not in self._summaries:
                    self._summaries[name] = Summaries(lossy=feed.track != "files")
                if name not in self._tracks:
                    self._tracks[name] = Track()
                if late := self._tracks[name].add(
                    delivery, self.engine, self._summaries[name], self.lateness
                ):
                    feed.account.unuse(TOO_LATE, late)
        return delivered or before != self._feed_states()

    def _feed_states(self) -> list[tuple[object, ...]]:
        return [(feed.account.read, feed.ended, feed.heard, feed.account.error) for feed in self._feeds]

    def _track_for(self, feed: Feed, delivery: Delivery) -> str | None:
        """Exporters whose clocks are far from the wall's, as in a replay, are judged apart from the rest."""
        moment = typical_time(delivery.batch.records)
        if feed.track != "exporters" or abs(moment - time.time() * SECOND) <= _SAME_CLOCK:
            return feed.track
        distances = {
            name: min(abs(source.latest - moment) for source in track.sources["flows"].values())
            for name, track in self._tracks.items()
            if name.startswith("exporters") and track.sources["flows"]
        }
        for name, distance in sorted(distances.items(), key=lambda entry: entry[1]):
            known = self._tracks[name].sources["flows"].get(delivery.source)
            # A replay may run faster than it can be followed, but never goes back.
            onward = name != feed.track and known and 0 <= moment - known.latest <= 24 * _SAME_REPLAY
            if onward or (distance <= _SAME_REPLAY and (name != feed.track or known)):
                return name
        return f"exporters {moment // MINUTE}" if len(self._tracks) < MAX_TRACKS else None

    def _publish(self) -> None:
        judges, screened = [], Screened()
        current: dict[str, Filed] = {}
        for name, track in self._tracks.items():
            summaries = self._summaries.pop(name, None) or Summaries()
            with summaries, progress("Judging") if summaries.spilled else nullcontext():
                track.settle(self.engine, summaries)
            judge, ending, going = track.preview(self.engine, screened)
            judges.append(judge)
            over = all(feed.ended for feed in self._feeds if name.startswith(feed.track))
            ended = [*track.ended, *ending]
            statuses = {entry.report.id: "ended" for entry in (*ended, *(going if over else ()))}
            reports = without_repeats([*ended, *going])
            statuses |= {entry.report.id: "final" for entry in track.retire()}
            current |= {report.id: Filed(report, statuses.get(report.id, "open")) for report in reports}
        before = self._reports
        final = sorted((it for it in before.values() if it.status == "final"), key=lambda it: it.report.start)
        self._reports = {it.report.id: it for it in final[-MOST_SHOWN:]} | current
        withdrawn = [it for id, it in before.items() if it.status != "final" and id not in current]
        changed = [it for id, it in current.items() if before.get(id) != it]
        for filed in sorted(changed, key=lambda it: getattr(it.report, "detected_at", it.report.start)):
            self._announce(before.get(filed.report.id), filed)
        for filed in withdrawn:
            self._announce(filed, Filed(filed.report, "ended"))
        self._save({it.report.id for it in (*changed, *withdrawn)})
        self._show(judges or [Judge()], screened)
        for chore in self.chores:
            chore()

    def _announce(self, before: Filed | None, filed: Filed) -> None:
        now = filed.report
        if not isinstance(now, Incident):
            return
        was = before.report if before and isinstance(before.report, Incident) else None
        was_open, is_open = before is not None and before.status == "open", filed.status == "open"
        events: list[tuple[Activity, bool]] = [] if was else [("opened", True)]
        if was and was != now and (is_open or not was_open):
            events.append(
                ("changed", (was.kind, was.severity, was.target) != (now.kind, now.severity, now.target))
            )
        if not is_open and (was_open or not was):
            events.append(("ended", True))
        for activity, urgent in events:
            for listener in self.listeners:
                listener(now, activity, urgent)

    def _save(self, touched: set[str]) -> None:
        self._unsaved |= touched
        self._saved_feeds |= {feed.account.path: (feed.account, feed.saved()) for feed in self._feeds}
        checkpoint = Checkpoint(self._tracks, self._totals, self.marks, self._saved_feeds)
        changed = [self._reports[id] for id in self._unsaved if id in self._reports]
        try:
            self.state.save(checkpoint, changed, self._unsaved - self._reports.keys())
        except SeawallError as error:
            if str(error) != self._problem:
                tell(f"{error}; watching goes on, and the state will be saved once it can be")
            self._problem = str(error)
        else:
            self._unsaved, self._problem = set(), None

    def _show(self, judges: list[Judge], screened: Screened) -> None:
        now = time.time()
        exporters = {
            name: SourceHealth(
                name=name,
                records=source.records,
                silent_s=now - source.heard,
                silent=now - source.heard > self.silent_after,
            )
            for key, track in self._tracks.items()
            if key.startswith("exporters")
            for name, source in sorted(track.sources["flows"].items(), key=lambda entry: entry[1].heard)
        }
        sources = [
            SourceHealth(
                name=feed.shown,
                records=feed.account.used,
                silent_s=(silence := now - (feed.heard or self._started)),
                silent=silence > self.silent_after and not feed.ended,
                error=feed.account.error,
            )
            for feed in self._feeds
        ] + list(exporters.values())
        silent = {
            source.name: f"{source.name} has been silent for {span(source.silent_s)}"
            for source in sources
            if source.silent
        }
        for name in silent.keys() - self._silent:
            tell(silent[name])
        self._silent = set(silent)
        result: Result = self.engine.result(
            judges,
            [filed.report for filed in self._reports.values()],
            deepcopy([feed.account for feed in self._feeds]),
            deepcopy(self._totals),
            screened,
        )
        result.coverage[:0] = silent.values()
        going = [id for id, filed in self._reports.items() if filed.status == "open"]
        self.view = View(result, going, sources, [self._problem] if self._problem else [], now)
