"""The judge: whole windows in time order in, findings out. It owns all state and never looks ahead."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

import polars as pl

from seawall import addresses
from seawall.detect.coverage import Coverage
from seawall.detect.docket import Docket
from seawall.detect.families import OF_FLOWS, OF_REQUESTS
from seawall.detect.findings import Finding
from seawall.detect.ledger import Ledger
from seawall.detect.memory import Memory
from seawall.detect.network import Network
from seawall.detect.rules import MINUTE_OF_WINDOW, Family
from seawall.records import MINUTE, SECOND
from seawall.results import Incident, Sensor
from seawall.settings import Expected

_REPLY_MEMORY = 60 * MINUTE
_SLACK = timedelta(minutes=5)


class Bench:
    """The families that hear one kind of record, and what they remember of it."""

    def __init__(self, families: Sequence[Family], unit: str) -> None:
        self.memory = Memory()
        self.dockets = [Docket(family) for family in families]
        self.ledger = Ledger(unit)


class Judge:
    def __init__(
        self,
        protect: Sequence[addresses.Network],
        expected: Sequence[Expected],
        sensors: Mapping[int, Sensor],
    ) -> None:
        self.network, self.coverage = Network(protect), Coverage()
        self.flows, self.requests = Bench(OF_FLOWS, "packets/s"), Bench(OF_REQUESTS, "requests/s")
        self._protect, self._expected, self._sensors = protect, expected, sensors
        self._closed: list[Finding] = []
        self._last_reply: int | None = None

    def judge_flows(self, rows: pl.DataFrame) -> None:
        both_ways = (pl.col("packets") > 0) & (pl.col("reply_packets") > 0)
        clock = rows.select("window", "last", both_ways=both_ways).group_by("window").max().sort("window")
        last_reply = (
            pl.when("both_ways").then("window").forward_fill().fill_null(pl.lit(self._last_reply, pl.Int64))
        )
        self._last_reply = clock.select(last_reply.last()).item()
        # Where a sensor has lately shown no reverse traffic at all, replies are unknown and not absent.
        visible = clock.filter(pl.col("window") - last_reply <= _REPLY_MEMORY)["window"]
        rows = self.network.placed(rows).with_columns(
            replies_visible=pl.col("window").is_in(visible.implode())
        )
        self.coverage.add_flows(rows)
        self._hear(self.flows, rows, clock)

    def judge_requests(self, rows: pl.DataFrame) -> None:
        # A private client of a web server is more often its load balancer than a culprit, so only the user can say.
        rows = rows.with_columns(src_own=addresses.within(pl.col("src"), self._protect), dst_own=True)
        self.coverage.add_requests(rows)
        self._hear(self.requests, rows, rows.group_by("window").agg(pl.max("last")).sort("window"))

    def findings(self) -> list[Finding]:
        """All of them, once the records have ended."""
        dockets = (*self.flows.dockets, *self.requests.dockets)
        return _without_repeats(
            [*self._closed, *(case.finding(self._sensors) for docket in dockets for case in docket.finish())]
        )

    def _hear(self, bench: Bench, rows: pl.DataFrame, clock: pl.DataFrame) -> None:
        bench.memory.clock.advance(
            clock.select(MINUTE_OF_WINDOW.unique(maintain_order=True)).to_series().to_numpy()
        )
        bench.ledger.add(rows, bench.memory)
        names = (
            pl.when(
                addresses.within(pl.col("src"), entry.sources),
                pl.col("last") < entry.until.timestamp() * SECOND,
            ).then(pl.lit(entry.name))
            for entry in self._expected
        )
        rows = rows.with_columns(expected=pl.coalesce(*names, pl.lit(None, pl.String)))
        latest_records = dict(clock.select("window", "last").iter_rows())
        for docket in bench.dockets:
            rows = docket.hear(rows, bench.memory, latest_records)
            self._closed += [case.finding(self._sensors) for case in docket.close(clock["window"][-1])]


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """An attack's first minutes can pass for a surge or a model's verdict, and a drain can show in two ways."""

    def rank(finding: Finding) -> tuple[bool, bool, float, str]:
        report = finding.report
        return not isinstance(report, Incident), report.kind == "model", -finding.usage.egress, report.id

    kept: dict[int, list[Finding]] = {}
    for finding in sorted(findings, key=rank):
        mine, others = finding.report, kept.setdefault(finding.subject, [])
        repeats = (
            (
                mine.kind == theirs.kind == "cost_abuse"
                and mine.start <= theirs.end
                and theirs.start <= mine.end
            )
            or (
                mine.kind in ("model", "surge")
                and theirs.start - _SLACK <= mine.start
                and mine.end <= theirs.end + _SLACK
            )
            for theirs in (other.report for other in others if other.family != finding.family)
        )
        if not any(repeats):
            others.append(finding)
    return [finding for others in kept.values() for finding in others]
