import json

import numpy as np
import polars as pl
import pytest

QUICK = ("--evaluations", 100)


def write_table(folder, rows=1500, names=("rate", "service"), labels=("attack", "normal")):
    rng = np.random.default_rng(0)
    rate, service = rng.random(rows), rng.choice([f"port-{n}" for n in range(8)], rows)
    noise = {f"noise {n}": rng.random(rows) for n in range(6)}
    verdict = np.where((rate > 0.7) | (service < "port-2"), *labels)
    pl.DataFrame({**noise, names[0]: rate, names[1]: service, "verdict": verdict}).write_csv(folder / "t.csv")
    return folder / "t.csv", "--label", "verdict"


def test_json_has_each_optimizer_then_random_search(run, tmp_path):
    common = ("select", *write_table(tmp_path), *QUICK, "--features", 2, "--json")
    result = json.loads(run(*common, "--optimizer", "rime", "--optimizer", "gwo").stdout)
    assert [entry["optimizer"] for entry in result["results"]] == ["rime", "gwo", "random"]
    for entry in result["results"]:
        assert entry["features"] == ["rate", "service"]
        assert len(entry["curve"]) == 100
        assert entry["curve"][-1] == entry["fitness"] < result["all_features"]["fitness"]
        assert entry["held_out"]["accuracy"] > 0.97 > result["all_features"]["held_out"]["accuracy"]
    assert json.loads(run(*common).stdout)["results"] == result["results"][1:]


def test_copies_of_rows_do_not_flatter_the_held_out_score(run, tmp_path):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(rng.random((600, 4))).with_columns(label=rng.integers(2, size=600))
    pl.concat([rows] * 8).write_csv(tmp_path / "t.csv")
    best = json.loads(run("select", tmp_path / "t.csv", *QUICK, "--json").stdout)["results"][0]
    assert best["held_out"]["accuracy"] == pytest.approx(0.5, abs=0.12)


def test_small_table_with_a_hostile_column_name(run, tmp_path):
    table = write_table(tmp_path, rows=200, names=("rate\x1b[2J", "[red]service"))
    shown = run("select", *table, *QUICK, "--features", 2).stdout
    assert shown.startswith("gwo chose\n  rate\\x1b[2J, [red]service\n")
    assert "too few distinct rows" in shown
    assert "No fitter than random search: gwo." in shown


@pytest.mark.parametrize(
    ("options", "labels", "status", "message"),
    [
        (["--optimizer", "wolf"], ("attack", "normal"), 2, "'wolf' is not one of random, ao"),
        (["--features", 9], ("attack", "normal"), 1, "only 8 columns"),
        ([], ("normal", "normal"), 1, "verdict holds one class only"),
        ([], ("bad", "good"), 1, "--normal"),
    ],
)
def test_refusals(run, tmp_path, options, labels, status, message):
    done = run("select", *write_table(tmp_path, 50, labels=labels), *options, status=status)
    assert message in done.stderr
    assert not done.stdout


def test_five_columns_of_nsl_kdd(run, data):
    done = run("select", data / "benchmarks/nsl-kdd/KDDTrain+.txt.gz", "--features", 5, "--json")
    result = json.loads(done.stdout)
    wolves, offered = result["results"][0], result["all_features"]["features"]
    assert len(offered) == 41
    assert len(set(wolves["features"]).intersection(offered)) == 5
    assert wolves["held_out"]["accuracy"] > 0.96
