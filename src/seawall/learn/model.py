"""A trained pipeline, with what is needed to use it on other files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from seawall.learn.columns import take_columns
from seawall.learn.datasets.labels import NORMAL, is_attack
from seawall.tables import as_text

ATTACK = "attack"
_BATCH_ROWS = 100_000
_VERDICT = pl.Schema({"attack": pl.UInt8, "score": pl.Float64, "label": pl.String})


@dataclass
class Model:
    """A fitted scikit-learn `pipeline` and the `columns` that it reads.

    The rest records how its training rows were labelled, so that test rows are read the same way.
    """

    pipeline: Any = field(repr=False)
    columns: list[str]
    recipe: str = "custom"
    label_column: str = "label"
    normal: Sequence[str] = ()
    families: bool = False

    @property
    def multiclass(self) -> bool:
        classes = self.pipeline.classes_
        return classes.dtype.kind not in "biuf" or classes.tolist() != [0, 1]

    @property
    def classes(self) -> list[str]:
        if not self.multiclass:
            return [NORMAL, ATTACK]
        return as_text(pl.Series(self.pipeline.classes_.tolist())).to_list()

    def verdicts(self, frame: pl.DataFrame) -> pl.DataFrame:
        """For each row: `attack` (0 or 1), `score` (0 to 1, higher is more suspicious) and `label`."""
        batches = take_columns(frame, self.columns).iter_slices(_BATCH_ROWS)
        return pl.concat([pl.DataFrame(schema=_VERDICT), *map(self._judge, batches)])

    def _judge(self, rows: pl.DataFrame) -> pl.DataFrame:
        classes = pl.Series(self.classes)
        hostile = is_attack(classes).to_numpy()
        chances = self.pipeline.predict_proba(rows)
        score = chances[:, hostile].sum(axis=1).clip(0, 1)
        attack = score > 0.5
        # The label is the likeliest class on the verdict's side, so the three columns never disagree.
        likeliest = np.where(hostile == attack[:, None], chances, -1).argmax(axis=1)
        return pl.DataFrame({"attack": attack, "score": score, "label": classes[likeliest]}).cast(_VERDICT)
