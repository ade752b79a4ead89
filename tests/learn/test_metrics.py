import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from seawall import load_dataset, recipe
from seawall.learn import Model, evaluate
from seawall.learn.metrics import error_statistics, rates, recall_at
from tests.learn.samples import flows


def test_rates_and_errors_by_hand():
    expected = {
        "accuracy": 0.925,
        "precision": 0.9474,
        "recall": 0.9,
        "f1": 0.9231,
        "false_positive_rate": 0.05,
    }
    assert rates(np.array([[95, 5], [10, 90]])).model_dump() == pytest.approx(expected, abs=1e-4)
    errors = error_statistics(
        np.repeat([1, 1, 0, 0], [90, 10, 5, 95]), np.repeat([1, 0, 1, 0], [90, 10, 5, 95])
    )
    assert (errors.mae, errors.mse, errors.r2) == pytest.approx((0.075, 0.075, 0.7))


def test_nothing_over_nothing_is_zero():
    scores = rates(np.array([[7, 0], [0, 0]]))
    assert (scores.accuracy, scores.precision, scores.recall, scores.f1) == (1, 0, 0, 0)


def test_a_multi_class_evaluation_agrees_with_scikit_learn(tmp_path):
    training, test = flows(300).drop("size", "rate"), flows(300, seed=1)
    model = Model(recipe().fit(training.drop("label"), training["label"]), training.columns[:-1])
    test = test.with_columns(test["label"].scatter([0, 1], "worm"))
    test.with_columns(pl.col("label").replace({"normal": "BENIGN", "scan": "Scan"})).write_csv(
        tmp_path / "t.csv"
    )
    result, verdicts = evaluate(model, load_dataset(tmp_path / "t.csv")), model.verdicts(test)
    attack = test["label"] != "normal"
    assert result.accuracy == pytest.approx(metrics.accuracy_score(attack, verdicts["attack"]))
    assert result.auc == pytest.approx(metrics.roc_auc_score(attack, verdicts["score"]))
    assert result.confusion_matrix.labels == ["flood", "normal", "scan", "worm"]
    assert (
        result.confusion_matrix.counts == metrics.confusion_matrix(test["label"], verdicts["label"]).tolist()
    )
    f1 = metrics.f1_score(test["label"], verdicts["label"], average=None)
    assert [entry.f1 for entry in result.classes] == pytest.approx(f1)


def test_recall_at_equal_false_alarms_counts_ties_in_proportion():
    truth = [0] * 100 + [1] * 10
    # One normal row outscores every attack, and ten more tie with half of the attacks.
    scores = [0.99] + [0.5] * 10 + [0.1] * 89 + [0.9] * 5 + [0.5] * 5
    assert recall_at([0.005, 0.01, 0.06, 0.11], truth, scores) == pytest.approx([0, 0.5, 0.75, 1])
