"""Fitting a pipeline to a data set."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from seawall.errors import SeawallError
from seawall.learn.classify import GuardClassifier, NetworkClassifier
from seawall.learn.classify.tuning import Tuner
from seawall.learn.columns import DataError, several, take_columns
from seawall.learn.datasets.labels import is_attack
from seawall.learn.datasets.leaks import gives_away
from seawall.learn.datasets.loading import Dataset
from seawall.learn.features import FEATURES
from seawall.learn.model import Model
from seawall.learn.model.sample import SAMPLE_ROWS, Sample
from seawall.learn.recipes import set_budget
from seawall.learn.select.base import TableSelector
from seawall.learn.splits import copies
from seawall.learn.workers import learners
from seawall.support.console import progress, tell
from seawall.words import some

MAX_COPIES = 20
_WITH_A_BAR = (GuardClassifier, NetworkClassifier, TableSelector, Tuner)


def _fit(pipeline: Any, data: Dataset, workers: int | None, cluster: str | None) -> int:
    """Fit `pipeline`, and return how many rows it learnt from."""
    attack = is_attack(data.labels)
    if attack.any() or not isinstance(pipeline[-1], GuardClassifier):
        check_classes(data)
    else:
        tell("no row is an attack, so the model learns ordinary traffic alone")
    if attack.all():
        tell("no label means ordinary traffic, so every row will be called an attack; --normal names one")
    if isinstance(pipeline[-1], GuardClassifier) and set(data.X.columns) <= set(FEATURES):
        # The flows of one minute share their context, so random folds would flatter the threshold.
        pipeline[-1].set_params(in_order=True)
    if telling := [column.name for column in data.X if gives_away(column, attack)]:
        tell(f"these columns each give the label by themselves; --drop any that copy it: {some(telling, 12)}")
    rows = without_excess_copies(data)
    if excess := data.X.height - len(rows):
        tell(f"{excess:,} rows left out as more than {MAX_COPIES} copies of the same row")
    try:
        with _spread(pipeline, workers, cluster) as where, warnings.catch_warnings():
            # It was said above, in the command's terms.
            warnings.filterwarnings("ignore", "no class is ordinary")
            _fit_steps(pipeline, _only(data.X, rows), pl.Series(data.label_column, data.y[rows]), where)
        # Some classifiers find out only when they predict that they were given too few rows.
        pipeline.predict_proba(data.X.head(1))
    except (ValueError, TypeError) as error:
        raise DataError(f"{data.source}: cannot train on these {len(rows):,} rows: {error}") from error
    return len(rows)


def _fit_steps(pipeline: Any, X: Any, y: pl.Series, keywords: dict[str, Any]) -> None:
    """As `pipeline.fit`, with a bar for each step that shows none of its own."""
    for name, step in pipeline.steps:
        with nullcontext() if isinstance(step, _WITH_A_BAR) else progress(f"Fitting the step {name}"):
            if step is pipeline[-1]:
                step.fit(X, y, **keywords)
            else:
                X = Pipeline([(name, step)]).fit_transform(X, y)


@contextmanager
def _spread(pipeline: Any, workers: int | None, cluster: str | None) -> Iterator[dict[str, Any]]:
    """The keywords of `fit` that give a tuner its workers. They are no setting, so no model file holds them."""
    if not cluster and (workers or 1) == 1:
        yield {}
    elif isinstance(pipeline[-1], Tuner):
        with learners(cluster, workers) as client:
            yield {"client": client}
    else:
        tell("workers run a tuner's trials, and this recipe has no tuner, so it trains here")
        yield {}


def train(
    pipeline: Any,
    data: Dataset,
    *,
    recipe: str = "custom",
    normal: Sequence[str] = (),
    families: bool = False,
    seed: int = 0,
    workers: int | None = None,
    cluster: str | None = None,
) -> Model:
    """Fit `pipeline`, and keep the sample of its rows that reasons, drift and updates need.

    A tuner's trials run on that many Dask `workers` of this machine, or on those of the scheduler at `cluster`.
    """
    if not isinstance(pipeline, Pipeline):
        pipeline = Pipeline([("classify", pipeline)])
    if not hasattr(pipeline, "predict_proba"):
        raise SeawallError(f"a model needs scores, and {type(pipeline[-1]).__name__} has no predict_proba")
    rows = _fit(pipeline, data, workers, cluster)
    sample = _as_sample(data, seed).trimmed(SAMPLE_ROWS)
    return Model(pipeline, data.X.columns, recipe, data.label_column, several(normal), families, rows, sample)


def update(
    model: Model,
    data: Dataset,
    *,
    false_alarms: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    cluster: str | None = None,
) -> Model:
    """A new model with the same settings, trained on the old one's sample and on `data`."""
    if model.sample is None:
        raise SeawallError("the model keeps no sample of its rows, so it cannot be updated: train it again")
    # Each update must draw other priorities than the last.
    new = _as_sample(replace(data, X=take_columns(data.X, model.columns)), [seed, model.rows])
    both = model.sample.joined(new)
    y = both.tags["family" if model.families else "label"] if model.multiclass else both.attack.cast(pl.Int64)
    whole = replace(data, X=both.X, y=y.to_numpy(), labels=both.tags["label"], families=both.tags["family"])
    pipeline = clone(model.pipeline)
    set_budget(pipeline, false_alarms)
    _fit(pipeline, whole, workers, cluster)
    return replace(model, pipeline=pipeline, rows=model.rows + new.X.height, sample=both.trimmed(SAMPLE_ROWS))


def _as_sample(data: Dataset, seed: int | list[int]) -> Sample:
    rows = without_excess_copies(data)
    _, group = copies(data.X)
    weights = (np.bincount(group) / np.bincount(group[rows]))[group[rows]]
    return Sample.of(_only(data.X, rows), data.labels[rows], data.families[rows], weights, seed)


def _only(X: pl.DataFrame, rows: np.ndarray[Any, Any]) -> pl.DataFrame:
    """Most tables lose no row, and need no second copy in memory."""
    return X if len(rows) == X.height else X[rows]


def check_classes(data: Dataset) -> None:
    classes = pl.Series(data.y).n_unique()
    where = f"{data.source}: the label column {data.label_column}"
    labels = some(data.labels.unique(maintain_order=True).to_list(), 12)
    if classes == 1 and is_attack(data.labels).all():
        raise DataError(
            f"{where} holds one class only: every row is an attack ({labels}). "
            "The labels normal, benign and 0 mean no attack; --normal names another"
        )
    if classes == 1:
        raise DataError(f"{where} holds one class only ({labels}): training needs attacks too")
    data.require_classes(classes)


def without_excess_copies(data: Dataset) -> np.ndarray[Any, Any]:
    """Floods repeat a few rows endlessly. Copies that disagree on the label all stay: their ratio matters."""
    rows = pl.DataFrame({"features": data.X.hash_rows(), "y": data.y})
    early = pl.int_range(pl.len()).over("features") < MAX_COPIES
    return np.flatnonzero(rows.select(early | (pl.col("y").n_unique().over("features") > 1)).to_series())
