"""What detectors remember between windows: baselines, and the recent habits of clients."""

from collections.abc import Sequence

import polars as pl

from seawall.detect.baselines import Baseline, Clock
from seawall.detect.rules import MINUTE_OF_WINDOW, Keys, Rule, key_of
from seawall.detect.watch import Watch


class Memory:
    """One for flows and one for requests. Each name must be asked about once for each lot of windows."""

    def __init__(self) -> None:
        self.clock = Clock()
        self._baselines: dict[str, Baseline] = {}
        self._habits: dict[str, Watch] = {}

    def minutes(
        self,
        name: str,
        rows: pl.DataFrame,
        keys: Keys,
        amount: pl.Expr,
        suspect: pl.Expr | None = None,
        least: float = 0,
    ) -> pl.DataFrame:
        """For each `key` and `minute`, the `amount` and the `usual` one. An amount under `least` counts as none."""
        sums = rows.select(
            key=key_of(keys),
            minute=MINUTE_OF_WINDOW,
            amount=amount,
            suspect=0 if suspect is None else suspect,
        )
        sums = sums.cast({"amount": pl.Float64, "suspect": pl.Float64}).group_by("key", "minute").sum()
        sums = sums.filter(pl.col("amount") >= least).sort("minute", "key")
        if sums.is_empty():
            return sums.with_columns(usual=pl.col("amount"))
        if name not in self._baselines:
            self._baselines[name] = Baseline(self.clock)
        return sums.with_columns(self._baselines[name].usual(sums))

    def habitual(self, name: str, rows: pl.DataFrame, rules: Sequence[Rule], horizon: int) -> pl.DataFrame:
        """The rows of clients that rules fire on, their earlier ones included, each in the window that showed it."""
        if name not in self._habits:
            self._habits[name] = Watch(rules, horizon)
        claimed = self._habits[name].claim(rows)
        if claimed.is_empty():
            return rows.clear().with_columns(habit=pl.lit(0))
        return claimed.with_columns(window="claimed_at", habit="rule").select(*rows.columns, "habit")


def beside(rows: pl.DataFrame, keys: Keys, minutes: pl.DataFrame, **names: str | pl.Expr) -> pl.DataFrame:
    """Give each row columns of `minutes` for its key and minute, under new names."""
    place = key_of((key_of(keys), MINUTE_OF_WINDOW)).alias("place")
    known = minutes.select(place=key_of(("key", "minute")), **names)
    return rows.with_columns(place).join(known, on="place", how="left", maintain_order="left").drop("place")
