"""How good a model's verdicts are. Every figure but AUC comes from a confusion matrix."""

from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, Field
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_auc_score, roc_curve

from seawall.learn.datasets.labels import is_attack, spell_alike
from seawall.learn.datasets.loading import Dataset
from seawall.learn.model import Model

# Closer together near zero, where a detector has to work.
FALSE_ALARM_RATES = np.unique(np.concatenate([np.linspace(0, 1, 101), np.geomspace(1e-4, 0.1, 46)]).round(6))
RECALLS = np.linspace(0, 1, 201)


class Rates(BaseModel):
    """Fractions for one class against the rest. 0/0 is 0."""

    accuracy: float
    precision: float
    recall: float
    f1: float
    false_positive_rate: float


class ClassScore(Rates):
    label: str
    rows: int


class LabelScore(BaseModel):
    """`flagged` is the share called an attack: the detection rate, or for normal rows the false alarms."""

    label: str
    rows: int
    flagged: float


class Confusion(BaseModel):
    """A row of `counts` for each true class, and a column for each predicted one."""

    labels: list[str]
    counts: list[list[int]]


class Errors(BaseModel):
    """Error statistics of the 0/1 verdicts. `r2` and `pearson` are null where a side never varies."""

    mae: float
    mse: float
    rmse: float
    r2: float | None
    pearson: float | None


class Curves(BaseModel):
    """The recall at each of `FALSE_ALARM_RATES`, and the best precision that reaches each of `RECALLS`."""

    recall: list[float]
    precision: list[float]


class Evaluation(Rates):
    """The rates are for attack against normal, also for a multi-class model. `auc` needs rows of both."""

    rows: int
    auc: float | None
    balanced_accuracy: float | None
    recall_at_1_percent: float | None
    """With the threshold at which 1% of these normal rows are flagged: recall at equal false alarms."""
    class_accuracy: float
    confusion_matrix: Confusion
    classes: list[ClassScore]
    labels: list[LabelScore]
    errors: Errors
    class_errors: Errors | None = None
    """For many classes, numbered alphabetically. They depend on that numbering, so they rank nothing."""
    curves: Curves | None = Field(default=None, exclude=True, repr=False)


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def rates(counts: Any, positive: int = 1) -> Rates:
    """The rates of class number `positive` in a confusion matrix."""
    hits, actual, called, rows = (
        counts[positive, positive],
        counts[positive].sum(),
        counts[:, positive].sum(),
        counts.sum(),
    )
    return Rates(
        accuracy=_share(rows - actual - called + 2 * hits, rows),
        precision=_share(hits, called),
        recall=_share(hits, actual),
        f1=_share(2 * hits, actual + called),
        false_positive_rate=_share(called - hits, rows - actual),
    )


def error_statistics(truth: Any, predicted: Any) -> Errors:
    error = np.asarray(truth, dtype=float) - predicted
    mse = float(np.mean(error**2))
    return Errors(
        mae=float(np.abs(error).mean()),
        mse=mse,
        rmse=mse**0.5,
        r2=1 - mse / np.var(truth) if np.var(truth) else None,
        pearson=np.corrcoef(truth, predicted)[0, 1] if np.var(truth) and np.var(predicted) else None,
    )


def recall_at(false_alarm_rates: Any, truth: Any, scores: Any) -> Any:
    """Rows that tie at the threshold count in proportion, so a constant score finds that very share."""
    false_alarms, recalls, _ = roc_curve(truth, scores)
    return np.interp(false_alarm_rates, false_alarms, recalls)


def _curves(truth: Any, scores: Any) -> Curves:
    # The last point is a convention, reached by no threshold.
    precisions, recalls = (side[:-1] for side in precision_recall_curve(truth, scores)[:2])
    reaching = np.searchsorted(-recalls, -RECALLS, side="right") - 1
    return Curves(
        recall=recall_at(FALSE_ALARM_RATES, truth, scores).tolist(),
        precision=np.maximum.accumulate(precisions)[reaching].tolist(),
    )


def class_scores(names: list[str], counts: Any) -> list[ClassScore]:
    return [
        ClassScore(label=name, rows=counts[index].sum(), **rates(counts, index).model_dump())
        for index, name in enumerate(names)
    ]


def evaluate(model: Model, data: Dataset, verdicts: pl.DataFrame | None = None) -> Evaluation:
    """Score a model on labelled rows, by its `verdicts` on them if those are at hand."""
    verdicts = model.verdicts(data.X) if verdicts is None else verdicts
    truth, flagged = is_attack(data.labels).cast(pl.UInt8).to_numpy(), verdicts["attack"].to_numpy()
    binary = confusion_matrix(truth, flagged, labels=[0, 1])
    names, counts, class_errors = model.classes, binary, None
    if model.multiclass:
        actual = spell_alike(data.families if model.families else data.labels, names)
        data.require_classes(actual.n_unique())
        names = sorted({*names, *actual.unique()})
        codes = [side.cast(pl.Enum(names)).to_physical().to_numpy() for side in (actual, verdicts["label"])]
        class_errors = error_statistics(*codes)
        counts = confusion_matrix(*codes, labels=range(len(names)))
    by_label = (
        pl.DataFrame({"label": data.labels, "flagged": flagged})
        .group_by("label")
        .agg(pl.len().alias("rows"), pl.mean("flagged"))
        .sort("rows", "label", descending=[True, False])
    )
    overall, scores, both_sides = rates(binary), verdicts["score"], binary.sum(axis=1).all()
    return Evaluation(
        **overall.model_dump(),
        rows=len(truth),
        auc=roc_auc_score(truth, scores) if both_sides else None,
        balanced_accuracy=(overall.recall + 1 - overall.false_positive_rate) / 2 if both_sides else None,
        recall_at_1_percent=recall_at(0.01, truth, scores) if both_sides else None,
        class_accuracy=_share(counts.trace(), counts.sum()),
        confusion_matrix=Confusion(labels=names, counts=counts.tolist()),
        classes=class_scores(names, counts),
        labels=[LabelScore(**row) for row in by_label.iter_rows(named=True)],
        errors=error_statistics(truth, flagged),
        class_errors=class_errors,
        curves=_curves(truth, scores) if both_sides else None,
    )
