"""The report of `evaluate`."""

from pathlib import Path

from seawall.learn.datasets.loading import Dataset
from seawall.learn.metrics import Evaluation
from seawall.learn.model import Model
from seawall.learn.model.inspection import inspect
from seawall.learn.select.correlation import correlations
from seawall.outputs.html.page import write_page
from seawall.outputs.html.score_charts import threshold_charts, training_charts


def write_report(result: Evaluation, drift: list[str], model: Model, data: Dataset, path: str | Path) -> None:
    insides = inspect(model.pipeline, data.X)
    write_page(
        "evaluation.html",
        path,
        result=result,
        drift=drift,
        model=model,
        inputs=data.inputs,
        insides=insides,
        thresholds=threshold_charts({model.recipe: result.curves}),
        training=training_charts(insides),
        correlations=correlations(data.X, data.y),
    )
