"""The judge: whole windows in time order in, findings out. It owns all state and never looks ahead."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from seawall import addresses
from seawall.detect.cases import Case
from seawall.detect.coverage import Coverage
from seawall.detect.docket import Docket
from seawall.detect.families import OF_FLOWS, OF_REQUESTS
from seawall.detect.findings import Finding
from seawall.detect.ledger import Ledger
from seawall.detect.memory import Memory
from seawall.detect.network import Network
from seawall.detect.rules import MINUTE_OF_WINDOW, Family
from seawall.records import MINUTE, SECOND, Kind
from seawall.results import Sensor
from seawall.settings import Settings
from seawall.support.threads import ahead

_REPLY_MEMORY = 60 * MINUTE
# The first three families take about as long as the rest.
_EARLY = 3


@dataclass
class _Lot:
    rows: pl.DataFrame
    unexplained: pl.DataFrame
    latest_records: dict[int, int]
    """The time of each window's last record."""
    over: list[Case] = field(default_factory=list)


class Bench:
    """The families that hear one kind of record, and what they remember of it."""

    def __init__(self, families: Sequence[Family], unit: str) -> None:
        self.memory = Memory()
        self.dockets = [Docket(family) for family in families]
        self.ledger = Ledger(unit)

    def heard(self, lots: Iterable[_Lot], dockets: Sequence[Docket]) -> Iterator[_Lot]:
        for lot in lots:
            for docket in dockets:
                lot.unexplained = docket.hear(lot.unexplained, lot.rows, self.memory, lot.latest_records)
                lot.over += docket.close(max(lot.latest_records))
            yield lot

    def booked(self, lots: Iterable[_Lot]) -> Iterator[list[Case]]:
        for lot in lots:
            self.ledger.add(lot.rows, lot.unexplained, self.memory)
            yield lot.over


@dataclass
class Judge:
    benches: dict[Kind, Bench] = field(
        default_factory=lambda: {
            "flows": Bench(OF_FLOWS, "packets/s"),
            "requests": Bench(OF_REQUESTS, "requests/s"),
        }
    )
    network: Network = field(default_factory=Network)
    coverage: Coverage = field(default_factory=Coverage)
    sensors: dict[int, Sensor] = field(default_factory=dict)
    last_reply: int | None = None

    def hear(self, kind: Kind, tables: Iterable[pl.DataFrame], settings: Settings) -> Iterator[Finding]:
        """Judge lots of whole windows, and give the findings that are over.

        The steps work on different lots at once. That changes nothing, since none heeds a later window.
        """
        bench = self.benches[kind]
        lots = ahead((self._received(kind, rows, settings) for rows in tables), 1)
        lots = ahead(bench.heard(lots, bench.dockets[:_EARLY]), 1)
        for cases in ahead(bench.booked(bench.heard(lots, bench.dockets[_EARLY:]))):
            yield from (case.finding(self.sensors) for case in cases)
        self.coverage.thinned |= bench.memory.thinned or any(docket.thinned for docket in bench.dockets)

    def _received(self, kind: Kind, rows: pl.DataFrame, settings: Settings) -> _Lot:
        both_ways = (pl.col("packets") > 0) & (pl.col("reply_packets") > 0)
        clock = rows.select("window", "last", both_ways=both_ways).group_by("window").max().sort("window")
        bench = self.benches[kind]
        if kind == "flows":
            rows = self.network.placed(rows, settings.protect).with_columns(
                replies_visible=self._replies_visible(clock)
            )
            self.coverage.add_flows(rows)
            bench.memory.vouched.learn(rows)
        else:
            # A web server's private client is more often its load balancer than a culprit, so only the user can say.
            rows = rows.with_columns(src_own=addresses.within(pl.col("src"), settings.protect), dst_own=True)
            self.coverage.add_requests(rows)
            rows = bench.memory.vouched.with_browsers(rows)
        bench.memory.clock.advance(
            clock.select(MINUTE_OF_WINDOW.unique(maintain_order=True)).to_series().to_numpy()
        )
        rows = rows.with_columns(expected=_expected(settings))
        return _Lot(rows, rows, dict(clock.select("window", "last").iter_rows()))

    def close(self, kind: Kind, now: int) -> list[Finding]:
        return [
            case.finding(self.sensors) for docket in self.benches[kind].dockets for case in docket.close(now)
        ]

    def finish(self) -> Iterator[Finding]:
        """The findings still open when the records end. The judge is of no use afterwards."""
        for bench in self.benches.values():
            yield from (case.finding(self.sensors) for docket in bench.dockets for case in docket.finish())

    def _replies_visible(self, clock: pl.DataFrame) -> pl.Expr:
        """Where the sensors have lately shown no reverse traffic at all, replies are unknown and not absent."""
        last_reply = (
            pl.when("both_ways").then("window").forward_fill().fill_null(pl.lit(self.last_reply, pl.Int64))
        )
        self.last_reply = clock.select(last_reply.last()).item()
        return pl.col("window").is_in(
            clock.filter(pl.col("window") - last_reply <= _REPLY_MEMORY)["window"].implode()
        )


def _expected(settings: Settings) -> pl.Expr:
    names = (
        pl.when(
            addresses.within(pl.col("src"), entry.sources), pl.col("last") < entry.until.timestamp() * SECOND
        ).then(pl.lit(entry.name))
        for entry in settings.expected
    )
    return pl.coalesce(*names, pl.lit(None, pl.String))
