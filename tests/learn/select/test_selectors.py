import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from seawall.learn import TableEncoder
from seawall.learn.select import CorrelationSelector, EnsembleSelector, SwarmSelector

SELECTORS = {
    "error": SwarmSelector(evaluations=200, random_state=0),
    "rates": SwarmSelector(evaluations=200, fitness="rates", random_state=0),
    "ensemble": EnsembleSelector(evaluations=200, max_features=2, random_state=0),
    "correlation": CorrelationSelector(min_features=2),
}


@pytest.fixture(params=SELECTORS)
def selector(request):
    return clone(SELECTORS[request.param])


def planted(rows=900, seed=0):
    """Attacks have a high `tiny` or the service "telnet". No other column says anything."""
    rng = np.random.default_rng(seed)
    columns = {
        "huge": rng.random(rows) * 1e12,
        "constant": np.full(rows, 7.0),
        "tiny": rng.random(rows) * 1e-9,
        "count": rng.integers(1000, size=rows),
        "service": rng.choice(["dns", "http", "telnet", "www"], rows),
        "flag": rng.choice([f"S{n}" for n in range(40)], rows),
        "empty": np.full(rows, np.nan),
    }
    attack = (columns["tiny"] > 0.7e-9) | (columns["service"] == "telnet")
    return pl.DataFrame(columns), np.where(attack, "attack", "normal")


def chosen(selector, X, y):
    return selector.fit(X, y).get_feature_names_out().tolist()


@parametrize_with_checks(
    [
        SwarmSelector(evaluations=30),
        SwarmSelector(evaluations=30, fitness="rates", n_features=2),
        EnsembleSelector(evaluations=30),
        CorrelationSelector(),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(3))
def test_planted_columns_are_found(selector, seed):
    assert chosen(selector, *planted(seed=seed)) == ["tiny", "service"]


def test_every_kind_of_table_gives_the_same_columns(selector):
    X, y = planted()
    frame = pd.DataFrame(X.to_dict(as_series=False))
    typed = frame.astype({"service": "category", "count": "Int64", "empty": "Float64"})
    for table, labels in [
        (X.cast({"service": pl.Categorical}), pl.Series(y, dtype=pl.Categorical)),
        (frame, pd.Series(y)),
        (typed.set_axis(frame.index[::-1]), pd.Series(y, dtype="category")),
        (frame.set_axis(range(7), axis=1), y == "attack"),
        (X.to_numpy(), y.tolist()),
    ]:
        assert selector.fit(table, labels).get_support(indices=True).tolist() == [2, 4]


def test_gaps_infinities_and_a_class_of_one_row(selector):
    X, y = planted()
    row = pl.int_range(pl.len())
    X = X.with_columns(
        tiny=pl.when(row % 50 == 0).then(np.inf).when(row % 50 > 1).then("tiny"),
        service=pl.when(row % 40 > 0).then("service"),
        huge=pl.when(row == 3).then(1e308).when(row == 4).then(-1e308).otherwise("huge"),
    )
    y[7] = "worm"
    assert {"tiny", "service"} <= set(chosen(selector, X, y))


def test_frames_stay_frames_and_columns_are_found_by_name(selector):
    X, y = planted()
    assert selector.fit(X, y).transform(X[X.columns[::-1]].drop("huge")).equals(X.select("tiny", "service"))
    with pytest.raises(ValueError, match="missing: service"):
        selector.transform(X.drop("service"))
    pipeline = make_pipeline(selector, TableEncoder(), KNeighborsClassifier())
    assert pipeline.fit(X, y).score(*planted(seed=9)) > 0.97


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, ["normal"] * len(y)), "verdict holds one class only"),
        (lambda X, y: (X, [None, *y[1:]]), "verdict is empty in 1 row"),
        (lambda X, y: (X, y[1:]), "verdict has 899 rows"),
        (lambda X, y: (X, X["huge"]), "verdict holds continuous values"),
        (lambda X, y: (X.select("constant", "empty"), y), "no column varies.*constant and empty"),
        (lambda X, y: (X.with_columns(age=pl.duration(days="count")), y), "neither numbers nor text: age"),
        (lambda X, y: (X.select(), y), "nothing to select"),
    ],
)
def test_unusable_input_is_named(selector, spoil, message):
    X, y = spoil(*planted())
    with pytest.raises(ValueError, match=message):
        selector.fit(X, pl.Series("verdict", y))


@pytest.mark.parametrize("kind", [SwarmSelector, EnsembleSelector])
def test_threads_do_not_change_the_result(kind):
    X = np.random.default_rng(0).integers(3, size=(700, 15))
    y = X[:, :6].sum(axis=1) > 6
    one, three, other = (
        np.ravel(getattr(fitted, "curve_" if kind is SwarmSelector else "curves_")).tolist()
        for threads, seed in [(1, 0), (3, 0), (1, 1)]
        for fitted in [kind(evaluations=100, n_jobs=threads, random_state=seed).fit(X, y)]
    )
    assert one == three != other


@pytest.mark.parametrize(("size", "constants"), [(1, 0), (3, 0), (5, 0), (6, 1), (99, 2)])
def test_fixed_size_takes_constant_columns_last(size, constants):
    names = chosen(SwarmSelector(n_features=size, evaluations=60, random_state=0), *planted())
    assert len(names) == min(size, 7)
    assert len({"constant", "empty"}.intersection(names)) == constants


@pytest.mark.parametrize(
    ("classes", "ordinary"),
    [
        (["BENIGN", "Apache", "scan"], None),
        ([0, -1, 2], None),
        ([1, 2, 3], None),
        (["ok", "dos", "scan"], "ok"),
    ],
)
def test_rates_ignore_which_attack_it_is(classes, ordinary):
    X = np.random.default_rng(0).random((600, 4))
    y = np.select([X[:, 1] < 0.5, X[:, 3] < 0.5], classes[:2], classes[2])
    rates = SwarmSelector(fitness="rates", ordinary=ordinary, random_state=0)
    assert chosen(rates, X, y) == ["x1"]
    assert chosen(rates.set_params(fitness="error"), X, y) == ["x1", "x3"]


def test_rates_do_not_guess_the_ordinary_class():
    X, y = planted()
    with pytest.raises(ValueError, match="holds bad and good; say which"):
        SwarmSelector(fitness="rates").fit(X, np.where(y == "attack", "bad", "good"))


def test_correlation_is_the_best_pearson_over_classes_and_categories():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=500)
    numbers = rng.normal(size=(500, 5)) - np.outer(y == 1, [0, 0.5, 1, 3, 9])
    words = np.where(rng.random(500) < 0.8, y, rng.integers(5, size=500))
    X = pl.DataFrame(numbers).with_columns(text=pl.Series([f"w{word}" for word in words]), constant=1)

    def best(*columns):
        return max(abs(np.corrcoef(column, y == label)[0, 1]) for column in columns for label in range(3))

    expected = [*map(best, numbers.T), best(*(words == word for word in range(5))), 0]
    assert CorrelationSelector().fit(X, y).scores_ == pytest.approx(expected)
    for least, kept in [(1, [3, 4, 5]), (4, [2, 3, 4, 5]), (20, [0, 1, 2, 3, 4, 5])]:
        assert CorrelationSelector(min_features=least).fit(X, y).get_support(indices=True).tolist() == kept


def test_ranks_find_long_tailed_columns_among_even_noise():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.random((900, 18)), rng.lognormal(sigma=4, size=(900, 2))])
    y = X[:, 18] > X[:, 19]
    assert chosen(SwarmSelector(scaling="rank", random_state=0), X, y) == ["x18", "x19"]


def test_one_wild_value_does_not_flatten_a_column():
    X = np.random.default_rng(0).random((600, 4))
    y = X[:, 2] > 0.5
    X[0, 2] = -3e10
    assert chosen(SwarmSelector(n_features=1, evaluations=60, random_state=0), X, y) == ["x2"]


def test_a_wide_table_of_noise_is_shed():
    X = np.random.default_rng(0).random((600, 400))
    selector = SwarmSelector(random_state=0).fit(X, X[:, 7] + X[:, 300] > 1)
    assert selector.support_[[7, 300]].all()
    assert selector.support_.sum() < 25
