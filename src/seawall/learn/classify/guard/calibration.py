"""From the judges' scores on rows that they had not seen, to one score with the threshold at a half."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seawall.learn.classify.base import Matrix
from seawall.learn.classify.guard.part import Part

# Where ordinary rows all score much the same, a hair's difference must not count as rare.
_STEEPEST = 8.0
_FEWEST_BEYOND = 5
# The share of known attacks that may be given up to catch new ones.
_AFFORDABLE = 0.003
_DISCOUNTS = (1, 1 / 2, 1 / 4, 1 / 8)


@dataclass
class Rarity(Part):
    """Minus the log of the share of ordinary rows that score as high: a broken line through `knots`."""

    knots: Matrix
    heights: Matrix

    @classmethod
    def fit(cls, ordinary: Matrix) -> Self:
        scores = np.sort(ordinary)
        halvings = np.arange(max(1, np.log2(len(scores) / _FEWEST_BEYOND)))
        knots = np.unique(scores[(len(scores) * (1 - 0.5**halvings)).astype(int)])
        rises = np.diff(-np.log(1 - np.searchsorted(scores, knots) / len(scores)))
        heights = np.r_[0, np.minimum(rises, _STEEPEST * np.diff(knots)).cumsum()]
        # Beyond the rows at hand the line goes on as it went, so that attacks too are ranked.
        back = max(0, len(knots) - 5)
        slope = max((heights[-1] - heights[back]) / (knots[-1] - knots[back] or 1), 1)
        return cls(np.r_[knots, knots[-1] + 60 / slope], np.r_[heights, heights[-1] + 60])

    def of(self, scores: Matrix) -> Matrix:
        return np.interp(scores, self.knots, self.heights)


@dataclass
class Calibration(Part):
    """Suspicion is the weighted sum of each judge's root of "one ordinary row in how many".

    A sum lets one sure judge decide, and the root lets several doubtful ones add up.
    """

    rarities: list[Rarity]
    weights: Matrix
    threshold: float

    @classmethod
    def fit(cls, scores: Matrix, attack: NDArray[np.bool_], weights: Matrix, false_alarms: float) -> Self:
        """`scores` has a row for each judge. If there are attacks, the first judge is the one that knows them."""
        rarities = [Rarity.fit(judge[~attack]) for judge in scores]

        def trusting(others: float) -> Self:
            calibration = cls(rarities, np.r_[weights[0], weights[1:] * others], 1.0)
            ordinary = np.sort(calibration.suspicion(scores[:, ~attack]))
            allowed = int(false_alarms * (len(ordinary) + 1))
            # Just above a row's own suspicion, so that rounding cannot decide for its copies.
            calibration.threshold = float(ordinary[-max(allowed, 1)]) * (1 + 1e-6)
            return calibration

        def caught(calibration: Self) -> int:
            return int((calibration.scores(scores[:, attack]) > 0.5).sum())

        enough = caught(trusting(0)) - _AFFORDABLE * attack.sum() - 2
        options = [trusting(discount) for discount in _DISCOUNTS]
        return next((option for option in options if caught(option) >= enough), options[-1])

    def suspicion(self, scores: Matrix) -> Matrix:
        votes = zip(self.weights, self.rarities, scores, strict=True)
        return np.sum([weight * np.exp(rarity.of(judge) / 2) for weight, rarity, judge in votes], axis=0)

    def scores(self, scores: Matrix) -> Matrix:
        suspicion = self.suspicion(scores)
        return suspicion / (suspicion + self.threshold)
