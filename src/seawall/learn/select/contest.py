"""Several optimisers on one table, beside random search, and their subsets tried on rows that none saw."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from joblib import effective_n_jobs
from pydantic import BaseModel
from sklearn.metrics import confusion_matrix

from seawall.console import progress
from seawall.learn.columns import DataError
from seawall.learn.datasets.labels import is_attack
from seawall.learn.datasets.loading import Dataset
from seawall.learn.metrics import rates
from seawall.learn.select.fitness import Ballot, Masks
from seawall.learn.select.table import Indices, LabelledTable
from seawall.learn.select.wrapper import SAMPLE_ROWS, sampled_fitness, search
from seawall.learn.splits import at_most, draw_seed, folds
from seawall.learn.training import _check_classes, _without_excess_copies

CONTROL = "random"
_TRIAL_ROWS = 10_000
_FEWEST_DISTINCT_ROWS = 250


class HeldOut(BaseModel):
    """A five-nearest-neighbour vote on unseen rows. A rate is null where no row of its side was held out."""

    rows: int
    accuracy: float
    recall: float | None
    false_positive_rate: float | None


class Entry(BaseModel):
    """`curve` is the best fitness so far after each evaluation."""

    optimizer: str
    features: list[str]
    fitness: float
    held_out: HeldOut | None
    curve: list[float]


class AllFeatures(BaseModel):
    features: list[str]
    fitness: float
    held_out: HeldOut | None


class Contest(BaseModel):
    """`results` ends with random search. `held_out` is null where the table has no row to spare."""

    rows: int
    label: str
    objective: str
    scaling: str
    evaluations: int
    seed: int
    results: list[Entry]
    all_features: AllFeatures


def hold_contest(
    data: Dataset,
    optimizers: Sequence[str],
    *,
    n_features: int | None = None,
    objective: str = "error",
    scaling: str = "rank",
    population: int = 20,
    evaluations: int = 1020,
    seed: int = 0,
) -> Contest:
    """Every optimiser gets the same rows, budget and starting points, whichever others run beside it."""
    _check_classes(data)
    if n_features and n_features > data.X.width:
        raise DataError(f"cannot choose {n_features} features: only {data.X.width} columns can be used")
    table = LabelledTable.read(data.X, pl.Series(data.label_column, data.y)).scaled_by(scaling)
    if objective == "rates":
        table = table.ordinary_or_attack(None)
    rng = np.random.default_rng(seed)
    training, held_out = _split(table, _without_excess_copies(data), rng)
    names, start = [*dict.fromkeys(name for name in optimizers if name != CONTROL), CONTROL], draw_seed(rng)
    everything = np.ones(data.X.width, dtype=bool)
    with (
        sampled_fitness(table.take(training), objective, SAMPLE_ROWS, -1, rng) as fitness,
        progress("Selecting features", evaluations * len(names)) as advance,
    ):
        found = [
            search(
                fitness,
                name,
                population=population,
                evaluations=evaluations,
                size=n_features,
                rng=np.random.default_rng(start),
                advance=advance,
            )
            for name in names
        ]
        unselected = fitness(everything[None])[0]
        *trials, last = _try_on(
            table, training, held_out, np.array([*(s.mask for s in found), everything]), rng
        )
    columns = np.array(data.X.columns, dtype=object)
    return Contest(
        rows=data.X.height,
        label=data.label_column,
        objective=objective,
        scaling=scaling,
        evaluations=evaluations,
        seed=seed,
        results=[
            Entry(
                optimizer=name,
                features=columns[subset.mask].tolist(),
                fitness=subset.fitness,
                held_out=trial,
                curve=subset.curve.tolist(),
            )
            for name, subset, trial in zip(names, found, trials, strict=True)
        ],
        all_features=AllFeatures(features=data.X.columns, fitness=unselected, held_out=last),
    )


def _split(table: LabelledTable, rows: Indices, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Hold out a fifth of the distinct rows, each with its copies, if that is enough to mean anything."""
    hashes = table.frame.hash_rows().to_numpy()[rows]
    if len(np.unique(hashes)) < _FEWEST_DISTINCT_ROWS:
        return rows, rows[:0]
    training, held_out = folds(hashes[:, None], table.labels[rows], 5, rng)[0]
    return rows[training], rows[np.setdiff1d(held_out, training)]


def _try_on(
    table: LabelledTable, training: Indices, held_out: Indices, masks: Masks, rng: np.random.Generator
) -> Sequence[HeldOut | None]:
    if not len(held_out):
        return [None] * len(masks)
    voters = rng.permutation(at_most(_TRIAL_ROWS, training, table.labels, rng))
    judged = rng.permutation(held_out)[:_TRIAL_ROWS]
    attack = is_attack(table.classes).to_numpy()
    with Ballot(table, voters, judged, effective_n_jobs(-1)) as ballot:
        votes, truth = ballot.votes(masks), ballot.truth
    binary = (rates(confusion_matrix(attack[truth], attack[row], labels=[False, True])) for row in votes)
    return [
        HeldOut(
            rows=len(truth),
            accuracy=(row == truth).mean(),
            recall=scores.recall if attack[truth].any() else None,
            false_positive_rate=None if attack[truth].all() else scores.false_positive_rate,
        )
        for row, scores in zip(votes, binary, strict=True)
    ]
