"""The judge: whole windows in time order in, incidents out. It owns all state and never looks ahead."""

from collections.abc import Sequence

import polars as pl

from seawall import addresses
from seawall.detect import floods, logins, scans, slow, verdicts
from seawall.detect.cases import Case
from seawall.detect.coverage import Coverage
from seawall.detect.network import Network
from seawall.detect.rules import MINUTE_OF_WINDOW, Watch
from seawall.records import MINUTE
from seawall.results import SEVERITIES, Incident

# Each family passes over the rows that an earlier one has accounted for.
FAMILIES = (floods.FLOODS, slow.SLOW_REQUESTS, logins.LOGINS, scans.SCANS, verdicts.VERDICTS)

_REPLY_MEMORY = 60 * MINUTE


class Judge:
    def __init__(self, protect: Sequence[addresses.Network] = ()) -> None:
        self.network = Network(protect)
        self._watches = [Watch(family) for family in FAMILIES]
        self._open: dict[tuple[str, int], Case] = {}
        self._closed: list[Incident] = []
        self._last_reply: int | None = None
        self.coverage = Coverage()

    def judge(self, rows: pl.DataFrame) -> None:
        clock = self._clock(rows)
        rows = self.network.placed(rows).with_columns(
            replies_visible=pl.col("window").is_in(clock.filter("replies_visible")["window"].implode()),
        )
        self.coverage.add(rows)
        latest = dict(clock.select("window", "last").iter_rows())
        for watch in self._watches:
            claimed = watch.claim(rows.filter(pl.col("lane").is_in(watch.family.lanes)))
            if len(claimed):
                self._file(watch, claimed, latest)
                # A row claimed in a later minute than its own must not change how its minute was judged.
                timely = claimed.filter((pl.col("claimed_at") - 1) // MINUTE == MINUTE_OF_WINDOW)
                rows = watch.family.explains(timely, rows)
        now = max(latest)
        for key, case in list(self._open.items()):
            if now - case.last_claim > case.family.quiet:
                self._closed.append(self._open.pop(key).incident())

    def incidents(self) -> list[Incident]:
        """All so far, worst first."""
        incidents = verdicts.without_repeats(
            [*self._closed, *(case.incident() for case in self._open.values())]
        )
        return sorted(incidents, key=lambda it: (-SEVERITIES.index(it.severity), it.start, it.id))

    def _clock(self, rows: pl.DataFrame) -> pl.DataFrame:
        """For each window, its latest record, and whether the sensor has lately shown any reverse traffic."""
        both_ways = (pl.col("packets") > 0) & (pl.col("reply_packets") > 0)
        clock = rows.select("window", "last", both_ways=both_ways).group_by("window").max().sort("window")
        last_reply = (
            pl.when("both_ways").then("window").forward_fill().fill_null(pl.lit(self._last_reply, pl.Int64))
        )
        self._last_reply = clock.select(last_reply.last()).item()
        return clock.with_columns(
            replies_visible=(pl.col("window") - last_reply <= _REPLY_MEMORY).fill_null(False)
        )

    def _file(self, watch: Watch, claimed: pl.DataFrame, latest: dict[int, int]) -> None:
        family = watch.family
        subject, time = pl.col(family.subject), pl.col("claimed_at")
        fresh = ((subject != subject.shift()) | (time.diff() > family.quiet)).fill_null(True)
        episodes = claimed.sort(subject, time).with_columns(episode=fresh.cum_sum())
        for rows in episodes.partition_by("episode", include_key=False):
            key, began = (family.name, rows[family.subject][0]), rows["claimed_at"][0]
            if key in self._open and began - self._open[key].last_claim > family.quiet:
                self._closed.append(self._open.pop(key).incident())
            if key not in self._open:
                self._open[key] = Case(family, key[1], latest[began])
            self._open[key].absorb(rows)
