"""Reasons, drift, updates and export."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from seawall import SeawallError, load_model, recipe
from seawall.learn import Model, export_onnx, save_model, train, training, update
from tests.learn.samples import dataset, flows, needs


def trained(table, name="default", multiclass=False, **options):
    settings = {"classify.rounds": 30} if name == "default" else {}
    return train(recipe(name, settings=settings, **options), dataset(table, multiclass))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    save_model(trained(flows(1500)), path := tmp_path_factory.mktemp("model") / "model")
    return load_model(path)


@pytest.mark.parametrize("name", ["default", "trees", "forest", "svm"])
def test_reasons_name_the_planted_feature_with_its_value(name):
    model, rows = trained(flows(600), name), flows(200, seed=1)
    told = rows.with_columns(model.reasons(rows), model.verdicts(rows)["attack"])
    assert set(told.filter(attack=0)["why"]) == {"like ordinary traffic"}
    scans, floods = told.filter(label="scan"), told.filter(label="flood")
    assert all(why.startswith(f"size is {size} rather than 45") for size, why in scans["size", "why"].rows())
    assert floods["why"].str.starts_with("rate is ").mean() > 0.95


def test_reasons_without_a_sample_and_without_rows(model):
    bare, rows = Model(model.pipeline, model.columns), flows(100, seed=1)
    assert bare.reasons(rows).filter(rows["label"] == "scan").str.starts_with("size is 4").all()
    assert bare.reasons(rows.filter(label="scan")).str.contains("no ordinary row").all()
    assert model.reasons(rows.clear()).to_list() == []


def test_other_mixes_of_known_traffic_are_no_drift(model):
    rows = flows(3000, seed=1)
    for part in (rows, rows.head(40), rows.head(1), rows.filter(label="normal"), rows.filter(label="flood")):
        assert model.drift(part) == []


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (pl.col("noise") + 1, "noise (over"),
        (pl.col("size") * 100, "most of all in size"),
        (pl.lit(None).alias("noise"), "noise (empty in 100% of rows, was 0%)"),
        (pl.lit("a").alias("zone"), "zone (a in 100% of rows, was 3"),
    ],
)
def test_drift_names_the_column(model, change, said):
    assert said in " ".join(model.drift(flows(1000, seed=1).with_columns(change)))


@pytest.mark.parametrize("name", ["default", "forest"])
def test_an_update_learns_a_new_attack_and_keeps_a_rare_old_one(name, monkeypatch):
    monkeypatch.setattr(training, "SAMPLE_ROWS", 300)
    old = flows(2000)
    old = pl.concat([old.filter(label="normal"), old.filter(label="scan").head(25)])
    model = trained(old, name, multiclass=True)
    for seed in (1, 2):
        model = update(model, dataset(flows(1000, seed).filter(pl.col("label") != "scan")))
    test = flows(1000, seed=3)
    assert (model.verdicts(test)["label"] == test["label"]).mean() > 0.96
    assert model.sample.X.height == 300
    assert model.sample.tags.filter(label="scan").height == 25


def test_a_model_without_a_sample_cannot_be_updated(model):
    with pytest.raises(SeawallError, match="train it again"):
        update(Model(model.pipeline, model.columns), dataset(flows(50)))


@pytest.mark.parametrize(
    ("keep", "options"),
    [
        (["normal"], {}),
        (["normal", "scan", "flood"], {"selector": "correlation"}),
        (["normal", "scan", "flood"], {"multiclass": True}),
        (["normal", "scan", "flood", "worm"], {"multiclass": True}),
    ],
)
def test_onnxruntime_gives_the_same_verdicts(keep, options, tmp_path):
    needs("onnxruntime")
    import onnx
    import onnxruntime

    row = pl.int_range(pl.len())
    table = flows(900).rename({"size": "score"})
    table = table.with_columns(label=pl.when(pl.col("noise") > 2).then(pl.lit("worm")).otherwise("label"))
    model = trained(
        table.filter(pl.col("label").is_in(keep)).with_columns(pl.when(row > 9).then("rate")), **options
    )
    export_onnx(model, path := tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    rows = flows(2000, seed=1).with_columns(
        noise=pl.when(row % 9 == 1)
        .then(-np.inf)
        .when(row % 9 == 2)
        .then(1e300)
        .when(row % 7 > 0)
        .then("noise"),
        rate=pl.when(row % 11 > 0).then("rate"),
        zone=pl.when(row % 5 > 0).then(pl.col("zone").replace({"b": "B", "c": "unseen"})),
        size=pl.col("size").cast(float),
    )
    cells = rows.rename({"size": "score_"}).with_columns(pl.col("zone").fill_null(""))
    session = onnxruntime.InferenceSession(path)
    attack, score, label = session.run(
        None, {it.name: cells[it.name].to_numpy()[:, None] for it in session.get_inputs()}
    )
    expected = model.verdicts(rows.rename({"size": "score"}))
    assert 0 < attack.sum() < len(attack)
    assert (attack.tolist(), label.tolist()) == (expected["attack"].to_list(), expected["label"].to_list())
    assert_allclose(score, expected["score"], atol=1e-9)


def test_other_recipes_are_not_exported(tmp_path):
    with pytest.raises(SeawallError, match="only models of the default recipe"):
        export_onnx(trained(flows(100), "knn"), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
