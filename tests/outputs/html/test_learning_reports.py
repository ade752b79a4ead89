import json

import polars as pl
import pytest

from tests.learn.samples import flows, needs
from tests.outputs.html.hostile import HOSTILE, MARKUP

LABEL, COLUMN = f"L{HOSTILE}", f"C{HOSTILE}"


@pytest.fixture
def table(tmp_path):
    rows = flows(400).with_columns(
        pl.col("label").replace({"flood": LABEL}), **{f"n{k}": pl.col("noise").shuffle(k) for k in range(6)}
    )
    rows.rename({"rate": COLUMN}).write_parquet(tmp_path / "rows.parquet")
    return tmp_path / "rows.parquet"


def chart_lines(page, title):
    return page.locator("figure", has_text=title).first.locator(".u-label").all_text_contents()[1:]


def lacking(page, *parts):
    shown = page.inner_text("main")
    return [part for part in parts if part not in shown]


def test_compare_reports_what_the_papers_do(run, view, table, tmp_path):
    needs("torch")
    recipe = "oblrio-acnn:classify.epochs=2,select.evaluations=60"
    options = ("--recipe", recipe, "--multiclass", "--runs", 2, "--workers", 1, "--json")
    result = json.loads(run("compare", table, *options, "--report", tmp_path / "r.html").stdout)
    page = view(tmp_path / "r.html")
    assert f"{result['results'][0]['accuracy']:.2%}" in page.locator("table").first.inner_text()
    assert chart_lines(page, "best fitness so far") == ["obl-rso", "random", "rso"]
    assert (
        chart_lines(page, "Loss by epoch")
        == chart_lines(page, "Accuracy by epoch")
        == ["training", "validation"]
    )
    assert chart_lines(page, "ROC") == [recipe, "trees", "chance"]
    assert not lacking(
        page,
        *(f"L{MARKUP}", f"C{MARKUP}", "Confusion matrix", "Precision against recall", "Weighted average"),
        *("Each class at 5 features", "Each class at 10 features", "without selection", "integer grading"),
        *(
            "RMSE",
            "R²",
            "correlation with any class",
            "Rows of each class",
            "Holm",
            "on training and test rows",
        ),
    )


def test_evaluate_reports_the_matrix_that_it_prints(run, view, table, tmp_path):
    run("train", table, "-o", tmp_path / "m", "--recipe", "edos-ml", "--multiclass")
    flows(200, seed=1).with_columns(**{f"n{k}": 0.0 for k in range(6)}).rename(
        {"rate": COLUMN}
    ).write_parquet(table)
    result = json.loads(
        run("evaluate", tmp_path / "m", table, "--json", "--report", tmp_path / "r.html").stdout
    )
    page = view(tmp_path / "r.html")
    cells = [int(cell.split()[0]) for cell in page.locator(".matrix td").all_inner_texts()]
    assert cells == [rows for row in result["confusion_matrix"]["counts"] for rows in row]
    assert not lacking(page, f"L{MARKUP}", f"C{MARKUP}", "ROC", "MAE", "Chosen features")

    pl.read_parquet(table).filter(label="normal").write_parquet(table)
    run("evaluate", tmp_path / "m", table, "--report", tmp_path / "r.html")
    assert not lacking(view(tmp_path / "r.html"), "Curves and AUC need both")


def test_select_reports_each_search_beside_random(run, view, table, tmp_path):
    options = ("--optimizer", "pso", "--features", 5, "--evaluations", 60, "--multiclass", "--json")
    result = json.loads(run("select", table, *options, "--report", tmp_path / "r.html").stdout)
    page = view(tmp_path / "r.html")
    assert chart_lines(page, "best fitness so far") == ["pso", "random"]
    fitness = f"{result['results'][0]['fitness']:.4f}"
    assert not lacking(
        page, fitness, f"L{MARKUP}", f"C{MARKUP}", "pso, training", "all columns", "correlation"
    )
