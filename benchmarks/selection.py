"""Grey wolf feature selection, 1,020 calls of a 5-NN fitness: SwarmSelector beside mafese.

    python -m venv peer && peer/bin/pip install mafese "plotly<6" "kaleido==0.2.1"
    python benchmarks/selection.py UNSW_NB15_testing-set.csv --peer peer/bin/python

mafese is GPL and needs an old NumPy, so it runs in its own environment, where this file is its driver too.
Both sides get the same matrix and minimise 0.99 * error + 0.01 * share of columns. Only `fit` is timed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

POPULATION, EVALUATIONS = 20, 1020
ROWS, UNSEEN_ROWS, WIDE_COLUMNS = 10_000, 20_000, 500


def timed(fit):
    wall, cpu = time.perf_counter(), time.process_time()
    mask = fit()
    return {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu, "mask": mask.tolist()}


def run_seawall(X, y, seed, **options):
    from seawall.learn import SwarmSelector

    selector = SwarmSelector(
        "gwo", population=POPULATION, evaluations=EVALUATIONS, random_state=seed, **options
    )
    return timed(lambda: selector.fit(X, y).get_support())


def run_mafese(X, y, seed, judged_share):
    from mafese import MhaSelector
    from mafese.utils.mealpy_util import FeatureSelectionProblem

    scored = []

    class Recorded(FeatureSelectionProblem):
        """mafese draws its answer afresh from the best position, so it can return a subset it never scored."""

        def decode_solution(self, solution):
            self.decoded = super().decode_solution(solution)
            return self.decoded

        def obj_func(self, solution):
            result = super().obj_func(solution)
            scored.append((result[0], (self.decoded["my_var"] > 0).tolist()))
            return result

    selector = MhaSelector(
        estimator="knn",
        estimator_paras={"n_neighbors": 5},
        optimizer="OriginalGWO",
        optimizer_paras={"epoch": EVALUATIONS // POPULATION - 1, "pop_size": POPULATION},
        seed=seed,
        verbose=False,
    )

    def fit():
        selector.fit(X, y, test_size=judged_share, fit_weights=(0.99, 0.01), fs_problem=Recorded)
        return selector.selected_feature_masks

    return timed(fit) | {"best_scored": max(scored)[1], "calls": len(scored)}


def ask_peer(python, X, y, seed, judged_share):
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.npz")
        np.savez(job, X=X, y=y, seed=seed, judged_share=judged_share)
        done = subprocess.run([python, __file__, "--job", job], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def load(path):
    """Shuffled distinct rows. mafese takes only numbers, so text becomes codes, and all is min-max scaled."""
    import polars as pl

    import seawall

    data = seawall.load_dataset(path)
    X = data.X.with_columns(pl.col(pl.String).rank("dense")).fill_null(0).to_numpy().astype(float)
    rows = np.random.default_rng(0).permutation(np.unique(X, axis=0, return_index=True)[1])
    X = X[rows]
    low, span = X[:ROWS].min(axis=0), np.ptp(X[:ROWS], axis=0)
    return np.clip((X - low) / np.where(span, span, 1), 0, 1), data.y[rows]


def widened(X):
    """Shuffled copies of the columns: they look real, and say nothing about the label or each other."""
    rng = np.random.default_rng(0)
    decoys = [rng.permutation(X[:, column % X.shape[1]]) for column in range(X.shape[1], WIDE_COLUMNS)]
    return np.column_stack([X, *decoys])


def report(name, runs, X, y):
    """Medians of the times, and means of what scikit-learn's 5-NN makes of the subsets on unseen rows."""
    masks, unseen = np.array([run["mask"] for run in runs]), slice(-UNSEEN_ROWS, None)
    accuracy = np.mean(
        [
            KNeighborsClassifier().fit(X[:ROWS, mask], y[:ROWS]).score(X[unseen, mask], y[unseen])
            for mask in masks
        ]
    )
    wall, cpu = (np.median([run[clock] for run in runs]) for clock in ("wall", "cpu"))
    fitness = 0.99 * (1 - accuracy) + 0.01 * masks.mean()
    print(
        f"  {name:<38}{wall:8.2f}{cpu:8.2f}{masks.sum(axis=1).mean():9.1f}{accuracy:10.2%}{fitness:9.4f}",
        flush=True,
    )
    return wall


def report_peer(name, runs, X, y):
    wall = report(name, runs, X, y)
    best = [run | {"mask": run["best_scored"]} for run in runs]
    report(f"  the best of its {runs[0]['calls']:,} calls", best, X, y)
    return wall


def contest(title, X, y, peer, seeds, *, equal_rows):
    print(f"{title:<40}{'wall s':>8}{'CPU s':>8}{'columns':>9}{'accuracy':>10}{'fitness':>9}")
    training = X[:ROWS], y[:ROWS]
    report("all columns", [timed(lambda: np.ones(X.shape[1], dtype=bool))], X, y)
    default = report("seawall, 4,000 vote on 2,000", [run_seawall(*training, seed) for seed in seeds], X, y)
    if peer:
        theirs = report_peer(
            "mafese, 8,000 vote on 2,000", [ask_peer(peer, *training, s, 0.2) for s in seeds], X, y
        )
        print(f"  each side's default rows: {theirs / default:.0f} times as fast")
    if equal_rows:
        runs = [run_seawall(*training, seed, max_rows=ROWS) for seed in seeds]
        ours = report("seawall, 6,667 vote on 3,333", runs, X, y)
    if equal_rows and peer:
        runs = [ask_peer(peer, *training, seed, 1 / 3) for seed in seeds]
        print(
            f"  equal rows: {report_peer('mafese, 6,667 vote on 3,333', runs, X, y) / ours:.0f} times as fast"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", help="UNSW-NB15's training or testing set")
    parser.add_argument("--peer", help="a Python that has mafese; without it only seawall is timed")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each side on 10,000 rows")
    arguments = parser.parse_args()
    X, y = load(arguments.table)
    if len(X) < ROWS + UNSEEN_ROWS:
        parser.error(f"the table needs {ROWS + UNSEEN_ROWS:,} distinct rows, and has {len(X):,}")
    run_seawall(X[:100], y[:100], 0)  # compiles, or loads the compiled kernel

    seeds = range(arguments.seeds)
    contest(f"{ROWS:,} rows, {X.shape[1]} columns", X, y, arguments.peer, seeds, equal_rows=True)
    contest(f"{ROWS:,} rows, {WIDE_COLUMNS} columns", widened(X), y, arguments.peer, [0], equal_rows=False)
    print(f"1,000,000 rows drawn with replacement, {X.shape[1]} columns")
    rows = np.random.default_rng(0).integers(len(X) - UNSEEN_ROWS, size=1_000_000)
    report("seawall, 4,000 vote on 2,000", [run_seawall(X[rows], y[rows], seed) for seed in seeds], X, y)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        job = np.load(sys.argv[2])
        print(json.dumps(run_mafese(job["X"], job["y"], int(job["seed"]), float(job["judged_share"]))))
    else:
        main()
