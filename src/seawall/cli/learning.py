"""`train`, `predict` and `evaluate`."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from seawall.console import printable, tell
from seawall.errors import SeawallError
from seawall.learn.settings import parse_value

Data = Annotated[
    list[Path],
    Argument(
        metavar="DATA...",
        help="Benchmark files, CSV or Parquet tables, traffic logs, or folders of them.",
        readable=False,
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file made by `seawall train`.", readable=False)]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="The label column, if it is not found by itself.")
]
Normal = Annotated[
    list[str] | None,
    Option(metavar="LABEL", help="A label that means no attack, beside normal, benign and 0."),
]
Report = Annotated[
    Path | None, Option(metavar="FILE", help="Also write an HTML page that works offline.", readable=False)
]


def check_output(output: Path, inputs: list[Path]) -> None:
    """A wrong path should show before the work, not after it."""
    if output.is_dir():
        raise SeawallError(f"cannot write {output}: it is a folder")
    if not output.exists() and not os.access(output.parent, os.W_OK):
        raise SeawallError(f"cannot write {output}: its folder is missing or read-only")
    if output.is_file() and any(path.exists() and path.samefile(output) for path in inputs):
        raise SeawallError(f"{output} is also an input; write to another file")


def _settings(assignments: list[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise BadParameter(f"{assignment!r} is not of the form STEP.SETTING=VALUE", param_hint="--set")
        settings[name] = parse_value(text)
    return settings


def train(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    recipe: Annotated[
        str,
        Option(
            metavar="NAME",
            help="default, gscso-ihnn, oblrio-acnn, swarm-cnn-lstm, edos-ml, crea-hdlmoa, or a classifier.",
        ),
    ] = "default",
    multiclass: Annotated[
        bool, Option("--multiclass", help="Learn each label, not only attack or not.")
    ] = False,
    families: Annotated[bool, Option("--families", help="Learn a benchmark's families of attack.")] = False,
    label: Label = None,
    normal: Normal = None,
    drop: Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Use a column that would be left out.")
    ] = None,
    selector: Annotated[
        str | None,
        Option(metavar="NAME", help="Swap the selector: an optimiser, ensemble, correlation or none."),
    ] = None,
    classifier: Annotated[
        str | None,
        Option(metavar="NAME", help="Swap the classifier: forest, svm, knn, ihnn, cnn, lstm and more."),
    ] = None,
    tuner: Annotated[
        str | None, Option(metavar="NAME", help="Tune a network by an optimiser, grid or none.")
    ] = None,
    without: Annotated[
        list[str] | None, Option(metavar="STEP", help="Leave out a step of the recipe.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="STEP.SETTING=VALUE", help="Change one setting of a step.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Drives every random choice.")] = 0,
) -> None:
    """Train a classifier on labelled rows.

    \b
    seawall train KDDTrain+.txt -o kdd.model
    seawall train flows.csv --label verdict --recipe edos-ml --classifier svm -o svm.model
    """
    settings = _settings(assignments or [])
    check_output(output, data)

    from seawall import learn
    from seawall.outputs.scores import tell_inputs

    pipeline = learn.recipe(
        recipe,
        selector=selector,
        classifier=classifier,
        tuner=tuner,
        without=without or (),
        settings=settings,
        random_state=seed,
    )
    dataset = learn.load_dataset(
        data,
        label=label,
        multiclass=multiclass,
        families=families,
        normal=normal or (),
        drop=drop or (),
        keep=keep or (),
    )
    tell_inputs(dataset.inputs, dataset.dropped)
    model = learn.train(pipeline, dataset, recipe=recipe, normal=normal or (), families=families, seed=seed)
    learn.save_model(model, output)
    sizes = f"{model.rows:,} rows, {len(model.columns)} columns and {len(model.classes)} classes"
    print(printable(f"{output}: {recipe}, trained on {sizes}"))


def predict(
    model: ModelFile,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The CSV file to write.")],
) -> None:
    """Write a verdict for each row, in order: attack (0 or 1), score and label.

    \b
    seawall predict kdd.model new-rows.csv -o verdicts.csv
    """
    check_output(output, [model, *data])

    from seawall.learn import load_model
    from seawall.learn.datasets.loading import load_rows
    from seawall.outputs.scores import tell_inputs, write_verdicts

    loaded = load_model(model)
    rows, whole, inputs = load_rows(data, loaded.columns)
    tell_inputs(inputs)
    verdicts = loaded.verdicts(rows)
    write_verdicts(verdicts, whole, output)
    tell(f"{output}: {int(verdicts['attack'].sum()):,} of {verdicts.height:,} rows are attacks")


def evaluate(
    model: ModelFile,
    data: Data,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    label: Label = None,
    normal: Normal = None,
    report: Report = None,
) -> None:
    """Score a model on labelled rows that it has not seen.

    \b
    seawall evaluate kdd.model KDDTest+.txt
    """
    if report:
        check_output(report, [model, *data])

    from seawall import learn
    from seawall.learn.datasets.loading import load_test_set
    from seawall.outputs.scores import describe_evaluation, tell_inputs

    loaded = learn.load_model(model)
    dataset = load_test_set(
        data,
        loaded.columns,
        label=label,
        usual_label=loaded.label_column,
        normal=[*loaded.normal, *(normal or ())],
    )
    tell_inputs(dataset.inputs)
    result = learn.evaluate(loaded, dataset)
    print(json.dumps(result.model_dump()) if as_json else describe_evaluation(result))
    if report:
        from seawall.outputs.html.evaluation import write_report

        write_report(result, loaded, dataset, report)
