import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import balanced_accuracy_score

from seawall import SeawallError, load_dataset, load_model, recipe
from seawall.learn import GridTuner, Model, NetworkClassifier, SwarmTuner, save_model
from seawall.learn.recipes import CLASSIFIERS, RECIPES
from tests.learn.samples import flows, needs

PUBLISHED = ["gscso-ihnn", "oblrio-acnn", "swarm-cnn-lstm", "edos-ml", "crea-hdlmoa"]


def quick(name, epochs=15, **options):
    """The recipe with short searches and a short training."""
    if name == "lightgbm":
        needs("lightgbm")
    if isinstance(CLASSIFIERS[options.get("classifier", RECIPES[name].classifier)], NetworkClassifier):
        needs("torch")
    pipeline = recipe(name, **options)
    if hasattr(pipeline[-2], "evaluations"):
        pipeline[-2].set_params(evaluations=100)
    if isinstance(last := pipeline[-1], SwarmTuner):
        last = last.set_params(evaluations=6, population=6, trial_rows=1000).estimator
    if isinstance(last, NetworkClassifier):
        last.set_params(epochs=epochs, learning_rate=0.005, batch_size=32)
    return pipeline


def awkward(rows, seed):
    """Gaps, infinities, a huge value, and columns that are constant, empty or repeated."""
    row = pl.int_range(pl.len())
    return flows(rows, seed).with_columns(
        noise=pl.when(row % 9 == 1).then(np.inf).when(row == 2).then(1e300).when(row % 7 > 0).then("noise"),
        zone=pl.when(row % 5 > 0).then("zone"),
        constant=1,
        empty=None,
        again="size",
    )


@pytest.mark.parametrize(
    ("name", "multiclass"),
    [*((name, True) for name in RECIPES), *((name, False) for name in ["default", *PUBLISHED])],
)
def test_every_recipe_learns_an_awkward_table_and_survives_its_file(name, multiclass, tmp_path):
    training, test = awkward(600, seed=0), awkward(300, seed=1)
    labels = training["label"].scatter(0, "only one")
    X = training.drop("label")
    pipeline = quick(name, epochs=30).fit(X, labels if multiclass else (labels != "normal").cast(int))
    save_model(Model(pipeline, X.columns), tmp_path / "model")
    test = test.with_columns(pl.col("zone").replace("c", "unseen"))
    verdicts = load_model(tmp_path / "model").verdicts(test.select(reversed(test.columns)))
    assert (verdicts["attack"] == (test["label"] != "normal")).mean() > 0.9
    assert not multiclass or (verdicts["label"] == test["label"]).mean() > 0.9
    normal = pipeline.classes_.tolist().index("normal" if multiclass else 0)
    assert_allclose(verdicts["score"], 1 - pipeline.predict_proba(test)[:, normal], atol=1e-5)


@pytest.mark.parametrize("name", ["default", *PUBLISHED])
def test_a_seed_fixes_the_model_and_test_rows_change_nothing(name):
    training, test = flows(200), flows(50, seed=1).drop("label")
    first, second = (quick(name, epochs=1).fit(training.drop("label"), training["label"]) for _ in range(2))
    wild = pl.concat([test, test.with_columns(pl.col("rate") * 1e9, proto=pl.lit("gre"))])
    assert_allclose(first.predict_proba(wild)[:50], second.predict_proba(test), atol=1e-5)


@pytest.mark.parametrize("name", ["default", "gscso-ihnn", "edos-ml", "swarm-cnn-lstm"])
def test_shuffled_labels_score_chance(name):
    X, y = flows(2600).drop("label"), np.random.default_rng(1).integers(0, 2, 2600)
    predicted = quick(name).fit(X[:600], y[:600]).predict(X[600:])
    assert balanced_accuracy_score(y[600:], predicted) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_recipes_on_a_slice_of_nsl_kdd(data, name):
    kdd = load_dataset(data / "benchmarks/nsl-kdd/KDDTrain+.txt.gz")
    pipeline = quick(name, epochs=3).fit(kdd.X[:4000], kdd.y[:4000])
    assert pipeline.score(kdd.X[-4000:], kdd.y[-4000:]) > 0.9


def test_the_rats_keep_what_tells_attacks_apart_only_when_there_are_many_classes():
    needs("torch")
    X = np.random.default_rng(0).random((600, 4))
    kinds = np.where(X[:, 0] < 0.5, "normal", np.where(X[:, 1] < 0.5, "flood", "scan"))
    selector = recipe("oblrio-acnn")["select"]
    assert selector.fit(X, kinds != "normal").get_support(indices=True).tolist() == [0]
    assert selector.fit(X, kinds).get_support(indices=True).tolist() == [0, 1]


def test_parts_can_be_swapped_dropped_and_set():
    needs("torch")
    assert list(recipe("gscso-ihnn", selector="none", without=["pca", "log"]).named_steps) == [
        *("encode", "distinct", "scale", "fill", "classify")
    ]
    plain_rats = recipe("oblrio-acnn", selector="rso", settings={"select.n_features": 5})["select"]
    assert (plain_rats.optimizer, plain_rats.fitness, plain_rats.evaluations) == ("rso", "rates", 2090)
    assert plain_rats.n_features == 5
    assert recipe("edos-ml", classifier="cnn")[-1].kernel == 5
    assert isinstance(recipe("crea-hdlmoa", tuner="none")[-1], NetworkClassifier)
    assert isinstance(recipe("swarm-cnn-lstm", tuner="grid")[-1], GridTuner)
    tuner = recipe("crea-hdlmoa", tuner="poa", settings={"tune.evaluations": 50, "classify.epochs": 2})[-1]
    assert (tuner.optimizer, tuner.evaluations, tuner.estimator.epochs) == ("poa", 50, 2)
    assert recipe("crea-hdlmoa")[-1].estimator.epochs is None


@pytest.mark.parametrize("selector", ["gwo", "ensemble", "correlation"])
@pytest.mark.parametrize("classifier", ["guard", "knn"])
def test_any_selector_goes_before_any_classifier(selector, classifier):
    training, test = awkward(300, seed=0), awkward(100, seed=1)
    pipeline = quick("default", selector=selector, classifier=classifier).fit(
        training.drop("label"), training["label"]
    )
    assert pipeline.score(test, test["label"]) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "best"}, "no recipe called 'best'.*gscso-ihnn"),
        ({"selector": "x"}, "no selector called 'x'.*gwo"),
        ({"without": ["classify"]}, "no step to leave out"),
        ({"settings": {"select.n_features": 3}}, "no step called 'select'"),
        ({"settings": {"classify.depth": 3}}, "false_alarms"),
        ({"settings": {"classify.rounds": -1}}, "classify.rounds"),
        ({"false_alarms": 5}, "false_alarms"),
        ({"name": "forest", "false_alarms": 0.1}, "only the default"),
        ({"tuner": "grid"}, "needs a network"),
    ],
)
def test_a_wrong_name_or_value_lists_what_is_right(options, message):
    with pytest.raises(SeawallError, match=message):
        recipe(**options)
