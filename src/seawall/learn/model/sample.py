"""The bounded sample of its training rows that a model keeps, to explain verdicts, notice drift and learn on."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from seawall.learn.datasets.labels import is_attack, spell_alike
from seawall.learn.prepare.encoding import as_numbers, is_numeric
from seawall.support.tables import as_text

SAMPLE_ROWS = 50_000
TAGS = pl.Schema({"label": pl.String, "family": pl.String, "weight": pl.Float32, "priority": pl.Float32})


@dataclass(frozen=True)
class Sample:
    """`tags` gives each row of `X` its label, its family, how many copies it stands for, and a priority.

    Priorities are drawn once and the lowest stay, so after any number of updates old and new rows
    have had the same chance.
    """

    X: pl.DataFrame
    tags: pl.DataFrame

    @classmethod
    def of(cls, X: pl.DataFrame, labels: pl.Series, families: pl.Series, weights: Any, seed: Any) -> Self:
        priorities = np.random.default_rng(seed).random(X.height)
        tags = pl.DataFrame({"label": labels, "family": families, "weight": weights, "priority": priorities})
        return cls(plain(X, like=X), tags.cast(TAGS))

    @property
    def attack(self) -> pl.Series:
        return is_attack(self.tags["label"])

    def where(self, chosen: pl.Series) -> Self:
        return type(self)(self.X.filter(chosen), self.tags.filter(chosen))

    def joined(self, newer: "Sample") -> Self:
        tags = pl.concat([self.tags, newer.tags])
        tags = tags.with_columns(label=spell_alike(tags["label"]), family=spell_alike(tags["family"]))
        return type(self)(pl.concat([self.X, plain(newer.X, like=self.X)]), tags)

    def trimmed(self, size: int) -> Self:
        """At most `size` rows. Ordinary rows may take half, and rare attacks lose rows last."""
        if self.X.height <= size:
            return self
        tags = self.tags.with_columns(attack=self.attack)
        turn = pl.col("priority").rank("ordinal")
        by_label = tags.with_columns(turn=turn.over("label"))
        by_side = by_label.with_columns(pl.struct("turn", "priority").rank("ordinal").over("attack"))
        return self.where(by_side["turn"].rank("ordinal") <= size)


def plain(frame: pl.DataFrame, like: pl.DataFrame) -> pl.DataFrame:
    """Floats where `like` holds numbers, and text elsewhere."""
    pairs = zip(frame, like, strict=True)
    return pl.DataFrame(
        [as_numbers(column) if is_numeric(model) else as_text(column) for column, model in pairs]
    )
