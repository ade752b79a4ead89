import numpy as np
import pytest
from sklearn.metrics import mutual_info_score, normalized_mutual_info_score

from seawall.learn.select.information import combine, discretise, mutual_information, redundancy

RNG = np.random.default_rng(0)
LABELS = RNG.integers(2, size=2000)


def noisy(flipped):
    return np.where(RNG.random(len(LABELS)) < flipped, 1 - LABELS, LABELS)


BEST = noisy(0.05)
CODES = {0: noisy(0.3), 1: BEST, 2: BEST.copy(), 3: noisy(0.2), 4: noisy(0.01)}


def merged(*subsets, max_features=24):
    return combine(subsets, CODES, LABELS, max_features=max_features, max_redundancy=0.75)


def test_information_agrees_with_scikit_learn():
    column = discretise(LABELS + np.random.default_rng(1).normal(size=len(LABELS)))
    assert np.bincount(column).tolist() == [100] * 20
    assert mutual_information(column, LABELS) == pytest.approx(mutual_info_score(column, LABELS))
    normalised = normalized_mutual_info_score(column, BEST, average_method="geometric")
    assert redundancy(column, BEST) == pytest.approx(normalised)
    assert redundancy(column, column) == pytest.approx(1)
    assert redundancy(column, np.zeros_like(column)) == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_that_fills_every_quantile_does_not_swallow_the_others(sign):
    cells = sign * np.concatenate([np.zeros(980), np.arange(1.0, 21.0)])
    codes = discretise(cells)
    assert not set(codes[:980]) & set(codes[980:])


def test_rare_categories_share_a_bin():
    codes = discretise(np.repeat(np.arange(300.0), np.arange(1, 301)), categorical=True)
    assert sorted(np.bincount(codes)) == [*range(282, 301), sum(range(282))]


def test_columns_come_from_the_subsets_in_order_of_relevance():
    assert merged([0, 1], [3], [0], [1]) == [1, 3, 0]
    assert merged([0, 1], [3], [0], [1], max_features=2) == [1, 3]


def test_a_copy_is_refused_unless_it_heads_every_subset():
    assert merged([1, 2], [2], [2], [0]) == [1, 0]
    assert merged([1, 2], [2], [2], [0, 2]) == [1, 2, 0]
