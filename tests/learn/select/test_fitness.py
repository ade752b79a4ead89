import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import minmax_scale

from seawall.learn.select.fitness import Ballot, Fitness, error_fitness, rates_fitness
from seawall.learn.select.table import LabelledTable
from seawall.learn.select.wrapper import voters_and_judged

TRUTH = np.repeat([0, 1], 10)
ONE_OF_EACH_WRONG = np.where(np.arange(20) % 10 == 0, 1 - TRUTH, TRUTH)


def test_error_fitness():
    assert error_fitness(TRUTH, ONE_OF_EACH_WRONG[None], np.array([5 / 20])) == pytest.approx([0.1015])


def test_rates_fitness():
    votes = np.array([ONE_OF_EACH_WRONG, TRUTH, np.ones(20), np.zeros(20)])
    expected = [0.57, 0.475, 0.925, 450_000.025]
    assert rates_fitness(TRUTH, votes, np.full(4, 5 / 20)) == pytest.approx(expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_fitness_of_unscaled_columns_agrees_with_scikit_learn(threads):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4)) * [1, 1e9, 1e-9, 5] + [0, 0, 0, 1e9]
    y = (X[:, 0] + X[:, 2] * 1e9 > 0).astype(int)
    masks = np.array([[1, 0, 1, 0], [1, 1, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]], dtype=bool)
    with Ballot(LabelledTable.read(X, y), np.arange(400), np.arange(400, 600), threads) as ballot:
        fitness = Fitness(ballot, "error")
        first, again = fitness(masks), fitness(masks[::-1])
    scaled = minmax_scale(X)
    right = [
        KNeighborsClassifier().fit(scaled[:400, m], y[:400]).score(scaled[400:, m], y[400:]) for m in masks
    ]
    assert first == pytest.approx(0.99 * (1 - np.array(right)) + 0.01 * masks.mean(axis=1))
    assert again.tolist() == first.tolist()[::-1]


def test_sample_keeps_proportions_and_rare_classes():
    labels = np.repeat([0, 1, 2, 3], [300_000, 100_000, 40, 1])
    voters, judged = voters_and_judged(labels, 6000, np.random.default_rng(0))
    assert len({*voters, *judged}) == len(voters) + len(judged) == 6000
    assert np.bincount(labels[voters])[2:].tolist() == [20, 1]
    assert np.bincount(labels[judged])[2:].tolist() == [10]
    assert np.bincount(labels[judged])[:2] == pytest.approx([1500, 500], abs=15)
    assert 0.1 < labels[voters[:200]].mean() < 0.5
