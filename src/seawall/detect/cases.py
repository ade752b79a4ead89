"""An incident in the making: the rows that rules claimed about one host, kept in bounded form."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from seawall import addresses
from seawall.detect.rules import PACKETS, WEIGHT, Family, key_of, per_second
from seawall.records import SECOND
from seawall.results import SEVERITIES, Direction, Incident, Peak, Sender, Severity, Sources, moment
from seawall.words import count

SAMPLE_ROWS = 20_000
SKETCH_SIZE = 2**16
_TOP_SOURCES = 10
_COUNTED = ("packets", "bytes", "flows", "data_packets", "reply_packets", "reply_bytes", "flagged")
_RATED = ("packets", "bytes", "flows", "data_packets")
_DISTINCT = {"sources": ("src",), "hosts": ("dst",), "ports": ("protocol", "port")}


@dataclass(frozen=True)
class Facts:
    """What is known of an attack. Counts are exact, or estimates once a window was thinned."""

    target: str
    senders: str
    """The one source's address, or how many there are."""
    kinds: dict[str, dict[str, float]]
    """The totals of what each kind of rule claimed, most packets first."""
    totals: dict[str, float]
    sources: int
    hosts: int
    ports: int
    seconds: float
    peak: Peak
    sample: pl.DataFrame
    """Claimed rows, each with the `weight` that makes sums over them estimate the whole."""

    def leading(self, column: str | pl.Expr, rows: pl.Expr | None = None, least: float = 0.1) -> list[int]:
        """The values of a column that hold at least a given share of the packets, most first."""
        sample = self.sample if rows is None else self.sample.filter(rows)
        shares = sample.group_by(value=column).agg(packets=PACKETS.sum())
        leading = shares.filter(pl.col("packets") >= least * pl.sum("packets"), pl.col("value") >= 0)
        return leading.sort("packets", "value", descending=(True, False))["value"].to_list()


@dataclass(frozen=True)
class Story:
    kind: str
    severity: Severity
    evidence: list[str]
    outcome: list[str] = field(default_factory=list)
    forged: bool = False
    requests: bool = False
    """Whether the client's data packets stand for requests."""


class Case:
    """Every part merges in any order, so the result does not depend on when rows arrive."""

    def __init__(self, family: Family, subject: int, detected_at: int) -> None:
        self.family, self.subject, self.detected_at = family, subject, detected_at
        self.last_claim = 0
        self._triggers: dict[int, str] = {}
        self._waiting: list[pl.DataFrame] = []
        self._parts: dict[str, pl.DataFrame] = {}

    def absorb(self, rows: pl.DataFrame) -> None:
        self.last_claim = rows.select(pl.max("claimed_at")).item()
        firsts = rows.select("claimed_at", "rule", "measured").sort("claimed_at", "rule", "measured")
        for _, rule, measured in firsts.unique("rule", keep="first", maintain_order=True).iter_rows():
            self._triggers.setdefault(rule, self.family.rules[rule].explain(measured))
        self._waiting.append(rows.drop("measured"))
        if sum(map(len, self._waiting)) > SAMPLE_ROWS:
            self._compact()

    def _compact(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting = pl.concat(self._waiting), []

        def joined(name: str, part: pl.DataFrame) -> pl.DataFrame:
            return pl.concat([self._parts[name], part], how="diagonal") if name in self._parts else part

        series = rows.select(
            "window", "rule", "first", "last",
            *(pl.col(name) * WEIGHT for name in _COUNTED),
            *(per_second(pl.col(name) * WEIGHT).alias(f"{name}_per_s") for name in _RATED),
            *((PACKETS * pl.col(name)).alias(name) for name in ("blocked", "src_own", "dst_own")),
            low="dst", high="dst",
        )  # fmt: skip
        extremes = pl.col("first", "low").min(), pl.col("last", "high").max()
        sums = pl.col(pl.Float64).sum()
        self._parts["series"] = joined("series", series).group_by("window", "rule").agg(*extremes, sums)

        conversation = key_of(("src", "dst", "protocol", "port", "src_port", "turned"))
        luck = (key_of((conversation, "window")) // 2**12 + 1) / 2**52
        sample = joined("sample", rows.with_columns(priority=PACKETS.clip(1) / luck))
        self._parts["sample"] = sample.top_k(SAMPLE_ROWS + 1, by="priority")

        place = key_of(("src", "dst", "protocol", "port"))
        for name, columns in _DISTINCT.items():
            seen = joined(name, rows.select("weight", hash=key_of(columns), low=place, high=place))
            sketch = seen.group_by("hash").agg(pl.min("weight", "low"), pl.max("high"))
            self._parts[name] = sketch.bottom_k(SKETCH_SIZE, by="hash")

    def _distinct(self, name: str) -> int:
        """A bottom-k estimate. A value seen in one thinned conversation only stands for others that went."""
        sketch = self._parts[name]
        seen, top = sketch.select(
            pl.when(pl.col("low") == pl.col("high")).then("weight").otherwise(1).sum(), pl.max("hash")
        ).row(0)
        return round(float(seen) * (2**64 / int(top) if len(sketch) == SKETCH_SIZE else 1))

    def _sample(self) -> pl.DataFrame:
        sample = self._parts["sample"].sort("priority", descending=True)
        if len(sample) <= SAMPLE_ROWS:
            return sample
        scale = (sample["priority"][-1] / PACKETS.clip(1)).clip(1)
        return sample.head(SAMPLE_ROWS).with_columns(weight=(WEIGHT * scale * 1024).round() / 1024)

    def incident(self) -> Incident:
        self._compact()
        series, sample = self._parts["series"], self._sample()
        totals = series.select(pl.col(pl.Float64).sum()).row(0, named=True)
        first, last, low, high = series.select(
            pl.min("first"), pl.max("last"), pl.min("low"), pl.max("high")
        ).row(0)
        seconds = (last - first) / SECOND
        busiest = series.group_by("window").agg(pl.col(pl.Float64).sum()).max().row(0, named=True)
        rates = {
            name: float(f"{max(busiest[f'{name}_per_s'], totals[name] / seconds if seconds else 0):.4g}")
            for name in _RATED
        }
        kind = pl.col("rule").replace_strict({at: rule.kind for at, rule in enumerate(self.family.rules)})
        kinds = series.group_by(kind=kind).agg(pl.sum(*_COUNTED)).sort("packets", "kind", descending=True)
        sources, top = self._distinct("sources"), _top_sources(sample)
        facts = Facts(
            target=addresses.covering(*_core(sample, low, high)),
            senders=top[0].address if sources == 1 else count(sources, "address", "addresses"),
            kinds={row.pop("kind"): row for row in kinds.to_dicts()},
            totals=totals,
            sources=sources,
            hosts=self._distinct("hosts"),
            ports=self._distinct("ports"),
            seconds=seconds,
            peak=Peak(
                packets_per_s=rates["packets"], bits_per_s=8 * rates["bytes"], flows_per_s=rates["flows"]
            ),
            sample=sample,
        )
        story = self.family.tell(facts)
        if story.requests:
            facts.peak.requests_per_s = max(rates["data_packets"], rates["flows"])
        from_own, to_own = (2 * totals[name] > totals["packets"] for name in ("src_own", "dst_own"))
        direction: Direction = "inbound" if not from_own else "internal" if to_own else "outbound"
        culprit = [_own_culprit(facts, story.forged)] if from_own else []
        trigger = next(
            (text for rule, text in self._triggers.items() if self.family.rules[rule].kind == story.kind)
        )
        return Incident(
            id=hashlib.sha256(f"{self.family.name} {self.subject} {self.detected_at}".encode()).hexdigest()[
                :8
            ],
            kind=story.kind,
            severity=_worst((story.severity, "high" if from_own else "low")),
            target=facts.target,
            direction=direction,
            start=moment(first),
            end=moment(last),
            detected_at=moment(self.detected_at),
            peak=facts.peak,
            sources=Sources(count=sources, forged=story.forged, top=top),
            evidence=[*story.evidence, *culprit, trigger],
            outcome=story.outcome,
        )


def _core(sample: pl.DataFrame, low: int, high: int) -> tuple[int, int]:
    """The range of the targets, or of those in one subnet if that takes most of the attack."""
    subnets = sample.group_by(addresses.subnet(pl.col("dst"))).agg(
        low=pl.min("dst"), high=pl.max("dst"), packets=PACKETS.sum()
    )
    main = subnets.filter(pl.col("packets") >= 0.75 * pl.sum("packets"))
    return main.select("low", "high").row(0) if len(main) == 1 < len(subnets) else (low, high)


def _top_sources(sample: pl.DataFrame) -> list[Sender]:
    shares = sample.group_by("src").agg(share=PACKETS.sum()).with_columns(pl.col("share") / pl.sum("share"))
    top = shares.sort("share", "src", descending=(True, False)).head(_TOP_SOURCES)
    return [
        Sender(address=addresses.text(src), share=float(f"{share:.3g}")) for src, share in top.iter_rows()
    ]


def _own_culprit(facts: Facts, forged: bool) -> str:
    if forged:
        return "the sources claim your own addresses, so the sender may be inside your network"
    return (
        f"{facts.senders} is one of your own hosts"
        if facts.sources == 1
        else "the senders are your own hosts"
    )


def _worst(severities: Sequence[Severity]) -> Severity:
    return max(severities, key=SEVERITIES.index)
