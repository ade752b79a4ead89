"""The default recipe's speed and memory, its score on KDDTest+, and what an update loses.

python benchmarks/default.py DATA/benchmarks [speed] [official] [update]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from measure import SEAWALL, best, header, once, row
from unseen import TABLES, test_side

import seawall
from seawall import learn

ROWS = 1_000_000


def enlarged(data):
    """A million rows drawn from a table. Its measurements are jittered, so that few rows are copies."""
    random = np.random.default_rng(0)
    drawn = data.take(random.integers(data.X.height, size=ROWS))
    varied = [cells for cells in drawn.X if cells.dtype == pl.Float64 and cells.n_unique() > 200]
    jittered = [(cells * random.lognormal(0, 0.05, ROWS)).round(3) for cells in varied]
    return drawn.X.with_columns(*jittered, label=drawn.labels)


def speed(folder):
    header("A million rows from", "Columns", "`train`", "`predict`", "`Model.verdicts`")
    for name in ("KDDTrain+", "CICIDS2017"):
        with tempfile.TemporaryDirectory() as scratch:
            table, path = Path(scratch, "rows.parquet"), Path(scratch, "model")
            rows = enlarged(seawall.load_dataset(folder / TABLES[name]))
            rows.write_parquet(table)
            training = once([*SEAWALL, "train", table, "-o", path])
            predicting = best([*SEAWALL, "predict", path, table, "-o", Path(scratch, "verdicts.csv")], runs=2)
            model = seawall.load_model(path)
        began = time.perf_counter()
        model.verdicts(rows)
        rate = ROWS / (time.perf_counter() - began)
        commands = (
            f"{timing.seconds:.1f} s, {timing.megabytes:,.0f} MB" for timing in (training, predicting)
        )
        row(name, len(model.columns), *commands, f"{rate:,.0f} rows/s")


def official(folder):
    training, test = (
        seawall.load_dataset(folder / f"nsl-kdd/KDD{part}+.txt.gz") for part in ("Train", "Test")
    )
    rates = (0.01, 0.03, 0.05, 0.1)
    header("KDDTest+", "Accuracy", "Recall", "False alarms", *(f"Recall at {rate:.0%}" for rate in rates))
    for name in ("lightgbm", "default"):
        model = learn.train(seawall.recipe(name), training)
        result, scores = learn.evaluate(model, test), model.verdicts(test.X)["score"].to_numpy()
        limits = np.quantile(scores[test.y == 0], [1 - rate for rate in rates], method="higher")
        recalls = (np.mean(scores[test.y == 1] > limit) for limit in limits)
        row(
            name,
            *(f"{it:.1%}" for it in (result.accuracy, result.recall, result.false_positive_rate, *recalls)),
        )


def update(folder):
    """The old rows lack the commonest family. The new ones are a fifth of all, and lack the next commonest."""
    header("Accuracy", "Old model", "Updated", "Trained on both")
    for name, path in TABLES.items():
        data = seawall.load_dataset(folder / path)
        held = test_side(data, 0)
        first, second = data.families.filter(data.y == 1).value_counts(sort=True)["family"][:2]
        later = np.random.default_rng(1).random(len(held)) < 0.2
        old = ~held & ~later & (data.families != first).to_numpy()
        new = ~held & later & (data.families != second).to_numpy()
        old, new, both, test = (data.take(np.flatnonzero(rows)) for rows in (old, new, old | new, held))
        before = learn.train(seawall.recipe(), old)
        models = before, learn.update(before, new), learn.train(seawall.recipe(), both)
        row(name, *(f"{learn.evaluate(model, test).accuracy:.2%}" for model in models))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, official, update)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
