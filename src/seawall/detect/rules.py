"""What a detector declares, and how its rules are held against the recent past."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from seawall.detect.ports import WEB
from seawall.records import HTTP, MINUTE, SECOND
from seawall.words import number, span

if TYPE_CHECKING:
    from seawall.detect.cases import Facts, Story

Keys = Sequence[str | pl.Expr]
WEIGHT = pl.col("weight")
PACKETS = pl.col("packets") * WEIGHT
MINUTE_OF_WINDOW = (pl.col("window") - 1) // MINUTE
TO_WEB_SERVER = pl.col("tcp") & ~pl.col("turned") & (pl.col("port").is_in(WEB) | (pl.col("service") == HTTP))


@dataclass(frozen=True)
class Limit:
    value: pl.Expr
    at_least: float
    noun: str


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Fires for a key when its rows of the recent past reach every limit."""

    kind: str
    keys: Keys
    where: pl.Expr = field(default_factory=lambda: pl.lit(True))
    total: Limit | None = None
    distinct: Limit | None = None
    """Counts different values, nulls aside."""
    rate: float = 0
    """The least of `total` a second, in the window at hand."""
    rate_unit: str = " a second"
    sums: Mapping[str, pl.Expr] = field(default_factory=dict)
    also: pl.Expr = field(default_factory=lambda: pl.lit(True))
    """A further test on `total`, `distinct`, `rate` and `sums`."""

    def explain(self, measured: Mapping[str, float]) -> str:
        limits = {"total": self.total, "distinct": self.distinct}
        parts = [
            f"{number(measured[name])} {it.noun} (limit {number(it.at_least)})"
            for name, it in limits.items()
            if it
        ]
        rate = (
            f", at {number(measured['rate'])}{self.rate_unit} (limit {number(self.rate)})"
            if self.rate
            else ""
        )
        return f"raised on {' and '.join(parts)} within {span(measured['horizon'] / SECOND)}{rate}"


@dataclass(frozen=True, kw_only=True)
class Family:
    """Detectors whose findings about one host make one incident."""

    name: str
    lanes: tuple[int, ...]
    select: Callable[[pl.DataFrame], pl.DataFrame]
    """The suspect rows of some whole windows. It must judge each window by that window alone."""
    rules: Sequence[Rule]
    """Where two fire on a row at once, the earlier has it."""
    horizon: int
    """How long a row counts for, in microseconds: two windows at the least."""
    subject: str
    """The column that says whom an incident is about."""
    quiet: int
    """The silence that ends an incident, in microseconds."""
    tell: Callable[["Facts"], "Story"]
    explains: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame] = lambda claimed, rows: rows
    """Removes from `rows` those that this family's claimed rows account for, so that later families skip them."""


def key_of(keys: Keys) -> pl.Expr:
    columns = (pl.col(key) if isinstance(key, str) else key for key in keys)
    return pl.reduce(
        lambda left, right: left + right, [column.hash(seed) for seed, column in enumerate(columns)]
    )


def among(key: pl.Expr, rows: pl.DataFrame, their_key: pl.Expr | None = None) -> pl.Expr:
    """Whether a key is one that `rows` have."""
    return key.is_in(rows.select(key if their_key is None else their_key).to_series().unique().implode())


def in_window(value: pl.Expr, *keys: str | pl.Expr) -> pl.Expr:
    """An aggregate over the rows that share a window and `keys`."""
    return value.over(key_of(("window", "lane", *keys)))


def share_of(suspects: pl.DataFrame, rows: pl.DataFrame, keys: Keys, amount: pl.Expr) -> pl.Series:
    """For each suspect, the share that suspects have in the rows of its window and keys."""
    key = key_of(("window", "lane", *keys)).alias("key")
    mine = suspects.select(key, part=amount)
    peers = rows.select(key, whole=amount).filter(pl.col("key").is_in(mine["key"].implode()))
    joined = mine.join(peers.group_by("key").sum(), on="key", how="left", maintain_order="left")
    return joined.select(share=pl.col("part").sum().over("key") / pl.col("whole")).to_series()


def per_second(amount: pl.Expr) -> pl.Expr:
    """A row's amount spread over its duration, rounded so that sums are exact in any order."""
    return (
        amount * SECOND / pl.max_horizontal(pl.col("last") - pl.col("first"), "width") * 1024
    ).round() / 1024


def firings(rule: Rule, rows: pl.DataFrame, since: int) -> pl.DataFrame:
    """The keys and windows from `since` on in which the rule fires, with what was measured.

    `rows` carry `key`, and `expires`: the time from which each no longer counts.
    """
    amounts = {"total": rule.total.value if rule.total else pl.lit(0), **rule.sums}
    rows = rows.select(
        "key", "window", "expires", "first", "last", "width",
        item=rule.distinct.value if rule.distinct else pl.lit(0),
        **{name: amount.cast(pl.Float64) for name, amount in amounts.items()},
    )  # fmt: skip
    least_total, least_distinct = (limit.at_least if limit else 0 for limit in (rule.total, rule.distinct))
    reach = rows.group_by("key").agg(pl.sum("total"), pl.count("item"))
    hopeful = reach.filter(pl.col("total") >= least_total, pl.col("item") >= least_distinct)
    rows = rows.filter(pl.col("key").is_in(hopeful["key"].implode()))
    if rows.is_empty():
        return pl.DataFrame()

    # Each row adds to its key's measures when its window closes, and takes the same away when it expires.
    names = pl.col(list(amounts))
    steps = [rows.select("key", names, time="window"), rows.select("key", -names, time="expires")]
    if rule.distinct:
        steps += _distinct_steps(rows)
    measures = pl.concat(steps, how="diagonal").group_by("key", "time").sum().sort("key", "time")
    measures = measures.with_columns(pl.exclude("key", "time").cum_sum())

    duration = (pl.max("last") - pl.min("first")).clip(SECOND)
    windows = (
        rows.filter(pl.col("window") >= since)
        .with_columns(rate=per_second(pl.col("total")))
        .group_by("key", time="window")
        .agg(
            rate=pl.max_horizontal(pl.sum("total") * SECOND / duration, pl.sum("rate")),
            horizon=(pl.col("expires") - pl.col("window")).max(),
        )
    )
    return windows.join(measures, on=("key", "time")).filter(
        pl.col("total") >= least_total,
        pl.col("distinct") >= least_distinct if rule.distinct else True,
        pl.col("rate") >= rule.rate,
        rule.also,
    )


def _distinct_steps(rows: pl.DataFrame) -> list[pl.DataFrame]:
    """A value that comes again counts anew only from when its last sighting expires."""
    sightings = (
        rows.select("key", "item", "window", "expires").drop_nulls().sort("key", "item", "expires", "window")
    )
    again = (pl.col("key") == pl.col("key").shift()) & (pl.col("item") == pl.col("item").shift())
    counts_from = pl.max_horizontal("window", pl.when(again).then(pl.col("expires").shift()))
    return [
        sightings.select("key", time=counts_from, distinct=pl.lit(1)),
        sightings.select("key", time="expires", distinct=pl.lit(-1)),
    ]


class Watch:
    """A family's recent suspect rows. Each is claimed at most once, by the first rule to fire on it."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self._recent: pl.DataFrame | None = None

    def claim(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows claimed in these windows, with `rule`, `claimed_at` and what was measured then."""
        suspects = self.family.select(rows) if len(rows) else rows
        if suspects.is_empty():
            return pl.DataFrame()
        since: int = suspects.select(pl.min("window")).item()
        life = pl.max_horizontal(pl.lit(self.family.horizon), 2 * pl.col("width"))
        recent = suspects.with_columns(expires=pl.col("window") + life, claimed=False)
        if self._recent is not None:
            recent = pl.concat([self._recent.filter(pl.col("expires") > since), recent])
        recent = recent.with_row_index("row")
        found = [
            claims for at in range(len(self.family.rules)) if len(claims := self._claims(at, recent, since))
        ]
        claimed = pl.DataFrame()
        if found:
            claims = pl.concat(found).sort("claimed_at", "rule").unique("row", keep="first")
            claimed = recent[claims["row"]].hstack(claims.drop("row")).drop("row", "claimed", "expires")
            recent = recent.with_columns(
                claimed=pl.col("claimed") | pl.col("row").is_in(claims["row"].implode())
            )
        self._recent = recent.filter(pl.col("expires") > pl.max("window")).drop("row")
        return claimed

    def _claims(self, position: int, recent: pl.DataFrame, since: int) -> pl.DataFrame:
        rule = self.family.rules[position]
        rows = recent.filter(rule.where).with_columns(key=key_of(rule.keys))
        fired = firings(rule, rows, since) if len(rows) else rows
        if fired.is_empty():
            return fired
        distinct = pl.col("distinct") if rule.distinct else pl.lit(0)
        measured = pl.struct("total", "rate", "horizon", distinct=distinct.cast(pl.Int64))
        fired = fired.select("key", claimed_at="time", measured=measured).sort("claimed_at")
        waiting = rows.filter(~pl.col("claimed")).select("row", "key", "window", "expires").sort("window")
        joined = waiting.join_asof(
            fired,
            left_on="window",
            right_on="claimed_at",
            by="key",
            strategy="forward",
            check_sortedness=False,
        )
        claimed = joined.filter(pl.col("claimed_at") < pl.col("expires"))
        return claimed.select("row", "claimed_at", "measured", rule=pl.lit(position))
