import pytest
from scipy import stats

from seawall.learn.compare.statistics import holm, interval, welch


def test_welch_gives_the_textbook_answer():
    assert welch([1, 2, 3, 4, 5], [3, 4, 5, 6, 7]) == pytest.approx((-2, 8, 0.0805), abs=1e-4)


def test_welch_agrees_with_scipy_on_unequal_spreads():
    first, second = [0.91, 0.93, 0.92, 0.95], [0.5, 0.9, 0.7]
    expected = stats.ttest_ind(first, second, equal_var=False)
    assert welch(first, second) == pytest.approx((expected.statistic, expected.df, expected.pvalue))


def test_there_is_no_test_without_spread():
    assert welch([0.9, 0.9], [0.8, 0.8]) is None
    assert welch([0.9], [0.7, 0.8]) is None


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


def test_an_interval_is_students_or_wilsons_whichever_is_wider():
    # The standard error is 0.1 / sqrt(3), and t is 4.303.
    assert interval([0.4, 0.5, 0.6], 10**6) == pytest.approx((0.2516, 0.7484), abs=1e-4)
    assert interval([0.9] * 3, 50) == pytest.approx(stats.binomtest(45, 50).proportion_ci(method="wilson"))
    assert interval([0.0], 0) == pytest.approx((0, 1))
