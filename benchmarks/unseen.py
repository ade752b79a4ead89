"""The default against LightGBM on families of attack that neither has seen, and on those that both have.

python benchmarks/unseen.py DATA/benchmarks [--seed N] [--jobs N]
"""

import argparse
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from measure import header, row

import seawall
from seawall.learn.training import without_excess_copies

TABLES = {
    "KDDTrain+": "nsl-kdd/KDDTrain+.txt.gz",
    "UNSW-NB15": "unsw-nb15/UNSW_NB15_testing-set.csv.gz",
    "CICIDS2017": "cicids2017/improved.sample.csv.gz",
}
RECIPES = ("lightgbm", "default")
BUDGET, FEWEST_ROWS, TEST_SHARE = 0.01, 300, 0.3


def test_side(data, seed):
    """A random share of the distinct rows, each with all its copies."""
    _, first, group = np.unique(data.X.hash_rows(), return_index=True, return_inverse=True)
    return np.random.default_rng(seed).random(data.X.height)[first[group]] < TEST_SHARE


def trial(data, family, seed):
    """Each recipe's recall at exactly the budget, then the default's recall and false alarms as it stands."""
    held = test_side(data, seed)
    withheld = (data.families == family).to_numpy() if family else np.zeros(len(held), bool)
    training = data.take(np.flatnonzero(~held & ~withheld))
    training = training.take(without_excess_copies(training))
    ordinary = data.X.filter(held & (data.y == 0))
    attacks = data.X.filter(withheld if family else held & (data.y == 1))
    recalls = []
    for name in RECIPES:
        pipeline = seawall.recipe(name, random_state=seed).fit(training.X, training.y)
        usual, hostile = (pipeline.predict_proba(rows)[:, 1] for rows in (ordinary, attacks))
        recalls.append(np.mean(hostile > np.quantile(usual, 1 - BUDGET, method="higher")))
    return [*recalls, np.mean(hostile > 0.5), np.mean(usual > 0.5)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    tables = {name: seawall.load_dataset(options.folder / path) for name, path in TABLES.items()}

    def trials(cases):
        work = (delayed(trial)(tables[table], family, options.seed) for table, family in cases)
        return zip(cases, Parallel(options.jobs, return_as="generator")(work), strict=True)

    own = ("Default, own threshold", "Its false alarms")
    header("Recall on seen families", "LightGBM", "Default", *own)
    for (table, _), figures in trials([(table, None) for table in tables]):
        row(table, *(f"{figure:.2%}" for figure in figures))

    header("Missed, family withheld", "LightGBM", "Default", *own)
    cases = [
        (table, family)
        for table, data in tables.items()
        for family, rows in sorted(data.families.filter(data.y == 1).value_counts().iter_rows())
        if rows >= FEWEST_ROWS
    ]
    results = []
    for (table, family), (*recalls, alarms) in trials(cases):
        results.append([*(1 - recall for recall in recalls), alarms])
        row(f"{table}: {family}", *(f"{figure:.1%}" for figure in results[-1]))
    means = np.mean(results, axis=0)
    row("Mean", *(f"{mean:.1%}" for mean in means))
    print(f"\nThe default misses {1 - means[1] / means[0]:.0%} fewer attacks than LightGBM.")


if __name__ == "__main__":
    main()
