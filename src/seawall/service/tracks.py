"""Records that share a clock, judged as their windows close.

A window closes for good once every source has passed it by that source's lateness. Until then it is judged on a
copy of the judge, so that incidents are current at once, and yet end up just as a scan would give them.
"""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from seawall.detect.judge import Judge
from seawall.detect.summaries import conversations, windows
from seawall.detect.summaries.thinning import thinned_early
from seawall.engine.judging import Engine, Entry
from seawall.engine.screened import Screened
from seawall.engine.summarising import Summaries, summarise
from seawall.records import MINUTE, SECOND, Kind, kind_of
from seawall.service.feeds import Delivery

MAX_OPEN_ROWS = 600_000
LONG_SILENCE = 300
"""Seconds after which a silent source holds nothing back, or its own lateness if that is longer."""
_KEPT_AFTER_END = 24 * 60 * MINUTE
_KINDS: tuple[Kind, ...] = ("flows", "requests")


@dataclass
class Source:
    latest: int
    lateness: int
    heard: float
    records: int = 0

    def holds_back(self, now: float) -> bool:
        return now - self.heard < max(LONG_SILENCE, self.lateness / SECOND)


@dataclass
class Track:
    """All of it is saved."""

    judge: Judge = field(default_factory=Judge)
    sources: dict[Kind, dict[str, Source]] = field(default_factory=lambda: {kind: {} for kind in _KINDS})
    closed: dict[Kind, int] = field(default_factory=lambda: dict.fromkeys(_KINDS, 0))
    open_flows: NDArray[np.void] = field(default_factory=lambda: np.empty(0, conversations.ROW))
    open_requests: pl.DataFrame = field(default_factory=pl.DataFrame)
    ended: list[Entry] = field(default_factory=list)
    unscreened: pl.DataFrame = field(default_factory=pl.DataFrame)
    screened: Screened = field(default_factory=Screened)

    def add(self, delivery: Delivery, engine: Engine, summaries: Summaries, lateness: int | None) -> int:
        """Returns how many records came too late to be used."""
        batch, kind = delivery.batch, kind_of(delivery.batch.records)
        column = "end" if kind == "flows" else "time"
        width, closed = SECOND if batch.cut == "slices" else MINUTE, self.closed[kind]
        opens_at, moment = closed // width * width, pl.col(column).to_physical()
        if batch.cut == "whole":
            # A model sees a connection only once it is over, long after its last packet.
            records = batch.records.with_columns(moment.clip(opens_at).cast(batch.records.schema[column]))
        else:
            records = batch.records.filter(moment >= opens_at)
            self._note(delivery, kind, lateness)
        if len(records):
            summaries.add(summarise(replace(batch, records=records), engine.options), self.judge.sensors)
        return len(batch.records) - len(records)

    def _note(self, delivery: Delivery, kind: Kind, lateness: int | None) -> None:
        latest, now = typical_time(delivery.batch.records), time.time()
        source = self.sources[kind].setdefault(delivery.source, Source(latest, 0, now))
        # Records from the future must not close the windows of the present.
        if latest <= (now + 3600) * SECOND or source.latest > now * SECOND:
            source.latest = max(source.latest, latest)
        source.lateness, source.heard = delivery.lateness if lateness is None else lateness, now
        source.records += len(delivery.batch.records)

    def watermark(self, kind: Kind) -> int:
        now, sources = time.time(), self.sources[kind].values()
        if active := [source.latest - source.lateness for source in sources if source.holds_back(now)]:
            return max(self.closed[kind], min(active))
        # With every source long silent, the clock on the wall stands in for theirs.
        run_on = (source.latest + int((now - source.heard) * SECOND) - source.lateness for source in sources)
        return max(self.closed[kind], *run_on, 0)

    def settle(self, engine: Engine, summaries: Summaries) -> None:
        """Judge the windows that have closed, and keep the rest."""
        summaries.flows.add(self.open_flows)
        summaries.requests.add(self.open_requests)
        marks = {kind: self.watermark(kind) // SECOND * SECOND for kind in _KINDS}
        if engine.screen:
            self._screen(engine, summaries, marks["flows"])
        flows: list[NDArray[np.void]] = []
        requests: list[pl.DataFrame] = []
        self.ended += engine.hear(
            self.judge, "flows", windows.whole_minutes(summaries.flows, marks["flows"], flows)
        )
        self.ended += engine.hear(
            self.judge, "requests", summaries.requests.whole_minutes(marks["requests"], requests)
        )
        self.open_flows = np.concatenate([self.open_flows[:0], *flows])
        if len(self.open_flows) > MAX_OPEN_ROWS:
            self.open_flows = thinned_early(self.open_flows)
        self.open_requests = pl.concat(requests) if requests else pl.DataFrame()
        for kind, mark in marks.items():
            self.closed[kind] = mark
            # Incidents end by the clock, but a mere silence closes no window that has yet to be written.
            self.ended += engine.entries(self.judge.close(kind, mark))
            if not any(source.holds_back(time.time()) for source in self.sources[kind].values()):
                latest = max((source.latest for source in self.sources[kind].values()), default=0)
                self.closed[kind] = min(mark, max(latest + 2 * MINUTE, self._last_window(kind)))

    def _screen(self, engine: Engine, summaries: Summaries, mark: int) -> None:
        waiting = pl.concat([self.unscreened, *summaries.waiting.batches()], how="diagonal_relaxed")
        if len(waiting):
            # Past the limit, the oldest flows are judged with what is known of their minute so far.
            is_due = (pl.col("end").to_physical() < mark // MINUTE * MINUTE) | (
                pl.int_range(pl.len()) < len(waiting) - MAX_OPEN_ROWS
            )
            due, self.unscreened = waiting.filter(is_due), waiting.filter(~is_due)
            if len(due):
                engine.add_verdicts(lambda: [due], summaries, self.screened)

    def _last_window(self, kind: Kind) -> int:
        return (self.judge.benches[kind].memory.clock.latest + 1) * MINUTE

    def preview(self, engine: Engine, screened: Screened) -> tuple[Judge, list[Entry], list[Entry]]:
        """A judge that has heard the open windows too, its findings that seem over, and those under way."""
        judge = copy.deepcopy(self.judge)
        screened.absorb(self.screened)
        rows = max(len(self.open_flows) + len(self.unscreened), 2 * len(self.open_requests))
        with Summaries(rows_in_memory=rows + 1) as summaries:
            if len(self.unscreened):
                engine.add_verdicts(lambda: [self.unscreened], summaries, screened)
            summaries.flows.add(self.open_flows)
            summaries.requests.add(self.open_requests)
            entries = engine.hear(judge, "flows", windows.whole_minutes(summaries.flows))
            entries += engine.hear(judge, "requests", summaries.requests.whole_minutes())
        return judge, entries, list(engine.entries(judge.finish()))

    def retire(self) -> Iterator[Entry]:
        """Give up the findings that ended so long ago that nothing can turn out to repeat them."""
        before = max(self.closed.values()) - _KEPT_AFTER_END
        ended, self.ended = self.ended, []
        for entry in ended:
            if entry.report.end.timestamp() * SECOND < before:
                yield entry
            else:
                self.ended.append(entry)


def typical_time(records: pl.DataFrame) -> int:
    """Late in a batch, but not its very latest, which one wrong record could set."""
    times = records["end" if kind_of(records) == "flows" else "time"].to_physical()
    return int(times.gather_every(len(times) // 1000 + 1).quantile(0.9, "lower") or 0)
