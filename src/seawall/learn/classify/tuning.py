"""Choosing a classifier's settings on its training rows, then training the winner in full."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from seawall.console import progress
from seawall.learn.classify.base import Classifier, Codes, Matrix
from seawall.learn.classify.network import DESCENTS
from seawall.learn.optimize import OPTIMIZERS, Choice, Dimension, Linear, Log, decode, minimize
from seawall.learn.ranges import COUNT
from seawall.learn.splits import at_most, draw_seed, folds, holdout

NETWORK_SPACE: Mapping[str, Dimension] = {
    "units": Log(16, 96, integer=True),
    "gru_units": Log(16, 96, integer=True),
    "dropout": Linear(0.0, 0.5),
    "learning_rate": Log(1e-4, 1e-2),
    "batch_size": Choice((64, 128, 256, 512)),
}
NETWORK_GRID: Mapping[str, Sequence[Any]] = {"optimizer": DESCENTS, "learning_rate": (1e-2, 1e-3, 1e-4)}
_MOST_PASSES = 20


class _Tuner(MetaEstimatorMixin, Classifier):
    estimator: Any

    def _search(self, X: Matrix, codes: Codes, random: np.random.Generator) -> dict[str, Any]:
        raise NotImplementedError

    def _candidate(self, settings: Mapping[str, Any], random: np.random.Generator) -> Any:
        """A fresh estimator with a seed of its own."""
        candidate = clone(self.estimator).set_params(**settings)
        if "random_state" in candidate.get_params():
            candidate.set_params(random_state=draw_seed(random))
        return candidate

    def _learn(self, X: Matrix, codes: Codes, random: np.random.Generator) -> None:
        self.best_params_ = self._search(X, codes, random)
        self.best_estimator_ = self._candidate(self.best_params_, random).fit(X, codes)

    def _probabilities(self, X: Matrix) -> Matrix:
        return np.asarray(self.best_estimator_.predict_proba(X))


class SwarmTuner(_Tuner):
    """Search `space` with an optimiser for the least error on validation rows.

    A trial trains on at most `trial_rows` rows, for `trial_epochs` if the estimator has epochs;
    on a smaller table, for as many more as make up the rows.
    The default space is a network's sizes, dropout, learning rate and batch size.
    After `fit`: `best_params_`, `best_estimator_`, and `curve_`, the least error in percent after each trial.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods(["fit", "predict_proba"])],
        "space": [Mapping, None],
        "optimizer": [StrOptions(set(OPTIMIZERS))],
        **{name: [COUNT] for name in ("population", "evaluations", "trial_rows", "trial_epochs")},
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any,
        space: Mapping[str, Dimension] | None = None,
        *,
        optimizer: str = "mpoa",
        population: int = 10,
        evaluations: int = 30,
        trial_rows: int = 5000,
        trial_epochs: int = 1,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.optimizer = optimizer
        self.population = population
        self.evaluations = evaluations
        self.trial_rows = trial_rows
        self.trial_epochs = trial_epochs
        self.random_state = random_state

    def _search(self, X: Matrix, codes: Codes, random: np.random.Generator) -> dict[str, Any]:
        space = self.space or NETWORK_SPACE
        training, validation = (
            at_most(self.trial_rows, rows, codes, random) for rows in holdout(X, codes, random)
        )
        # One pass over a small table teaches a network nothing, and its trials would tie.
        passes = min(round(self.trial_rows / len(training)), _MOST_PASSES) or 1
        brief = {"epochs": self.trial_epochs * passes} if "epochs" in self.estimator.get_params() else {}
        with progress(f"tuning with {self.optimizer}", self.evaluations) as advance:

            def error_percent(point: Any) -> float:
                trial = self._candidate(decode(space, point) | brief, random).fit(
                    X[training], codes[training]
                )
                advance(1)
                return float(100 * (1 - trial.score(X[validation], codes[validation])))

            found = minimize(
                error_percent,
                len(space),
                optimizer=self.optimizer,
                population=self.population,
                evaluations=self.evaluations,
                random_state=draw_seed(random),
            )
        self.curve_ = found.curve
        return decode(space, found.point)


class GridTuner(_Tuner):
    """Try every combination in `grid` by cross-validation. Copies of a row always share a fold.

    The default grid is four optimisers at three learning rates, so it costs 120 full trainings.
    After `fit`: `best_params_`, `best_estimator_`, and `results_`, each combination with its mean accuracy.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods(["fit", "predict_proba"])],
        "grid": [Mapping, None],
        "folds": [Interval(Integral, 2, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any,
        grid: Mapping[str, Sequence[Any]] | None = None,
        *,
        folds: int = 10,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.folds = folds
        self.random_state = random_state

    def _search(self, X: Matrix, codes: Codes, random: np.random.Generator) -> dict[str, Any]:
        combinations = ParameterGrid(dict(self.grid or NETWORK_GRID))
        parts = folds(X, codes, self.folds, random)
        self.results_: list[tuple[dict[str, Any], float]] = []
        with progress("searching the grid", len(combinations) * len(parts)) as advance:
            for settings in combinations:
                scores = []
                for training, validation in parts:
                    trial = self._candidate(settings, random).fit(X[training], codes[training])
                    scores.append(trial.score(X[validation], codes[validation]))
                    advance(1)
                self.results_.append((settings, float(np.mean(scores))))
        return max(self.results_, key=lambda result: result[1])[0]
