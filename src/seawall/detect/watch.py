"""Holding rules against the recent past, for many windows at once and without looking ahead."""

from collections.abc import Sequence

import polars as pl

from seawall.detect.rules import Rule, key_of, per_second
from seawall.records import SECOND


def _expiry(horizon: int) -> pl.Expr:
    return pl.col("window") + pl.max_horizontal(pl.lit(horizon), 2 * pl.col("width"))


def _measures_of(rule: Rule, recent: pl.DataFrame) -> pl.DataFrame:
    """What a rule reads of its rows, for the keys that could reach its limits at all."""
    amounts = {"total": rule.total.value if rule.total else pl.lit(0), **rule.sums, **rule.latest}
    rows = recent.select(
        "row", "claimed", "window", "expires", "first", "last", "width",
        key=key_of(rule.keys), item=rule.distinct.value if rule.distinct else pl.lit(0), wanted=rule.where,
        **{name: amount.cast(pl.Float64) for name, amount in amounts.items()},
    ).filter("wanted")  # fmt: skip
    if rows.is_empty():
        return rows
    reach = rows.group_by("key").agg(pl.sum("total"), pl.count("item"))
    hopeful = reach.filter(pl.col("total") >= rule.least_total, pl.col("item") >= rule.least_distinct)
    return rows.filter(pl.col("key").is_in(hopeful["key"].implode()))


def _firings(rule: Rule, rows: pl.DataFrame, since: int) -> pl.DataFrame:
    """The keys and windows from `since` on in which the rule fires, with what was measured."""
    # Each row adds to its key's measures when its window closes, and takes the same away when it expires.
    names = pl.col("total", *rule.sums)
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
            *(pl.max(name) for name in rule.latest),
            rate=pl.max_horizontal(pl.sum("total") * SECOND / duration, pl.sum("rate")),
            horizon=(pl.col("expires") - pl.col("window")).max(),
        )
    )
    return windows.join(measures, on=("key", "time")).filter(
        pl.col("total") >= rule.least_total,
        pl.col("distinct") >= rule.least_distinct if rule.distinct else True,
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
    """Recent suspect rows. Each is claimed at most once, by the first rule to fire on it.

    Rows marked `context` count towards the rules' measures and are never claimed.
    """

    def __init__(self) -> None:
        self._recent: pl.DataFrame | None = None
        self._dropped = pl.DataFrame()

    def take_dropped(self) -> pl.DataFrame:
        """The rows that the last call let go of unclaimed."""
        dropped, self._dropped = self._dropped, pl.DataFrame()
        return dropped

    @property
    def unclaimed(self) -> pl.DataFrame:
        return pl.DataFrame() if self._recent is None else self._recent.filter(~pl.col("claimed"))

    def claim(self, suspects: pl.DataFrame, rules: Sequence[Rule], horizon: int) -> pl.DataFrame:
        """The rows claimed in these windows, with `rule`, `claimed_at` and what was `measured` then."""
        if suspects.is_empty():
            return pl.DataFrame()
        since: int = suspects.select(pl.min("window")).item()
        longest = max(rule.horizon or horizon for rule in rules)
        recent = suspects.with_columns(
            expires=_expiry(longest), claimed=pl.col("context") if "context" in suspects else False
        )
        if self._recent is not None:
            recent = pl.concat([self._recent, recent], how="diagonal_relaxed")
        recent = recent.with_row_index("row")
        found = [
            claims
            for at, rule in enumerate(rules)
            if len(claims := _claims(at, rule, horizon, recent, since))
        ]
        claimed = pl.DataFrame()
        if found:
            claims = pl.concat(found).sort("claimed_at", "rule").unique("row", keep="first")
            claimed = recent[claims["row"]].hstack(claims.drop("row")).drop("row", "claimed", "expires")
            recent = recent.with_columns(recent["claimed"].scatter(claims["row"], True))
        live = pl.col("expires") > pl.max("window")
        self._recent, self._dropped = (
            recent.filter(live).drop("row"),
            recent.filter(~live, ~pl.col("claimed")).drop("row"),
        )
        return claimed


def _claims(position: int, rule: Rule, horizon: int, recent: pl.DataFrame, since: int) -> pl.DataFrame:
    rows = _measures_of(rule, recent.with_columns(expires=_expiry(rule.horizon or horizon)))
    fired = _firings(rule, rows, since) if len(rows) else rows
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
