"""Which rows vote and which are judged."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from seawall.learn.select.table import Indices

# Enough for a rare class to win votes and to have an error rate, however rare it is in the table.
_ROWS_PER_CLASS = 30


def generator(random_state: Any) -> np.random.Generator:
    """A generator from any of scikit-learn's forms of `random_state`."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def stratified_sample(labels: Indices, size: int, rng: np.random.Generator) -> list[Indices]:
    """About `size` rows in all, as a shuffled array for each class. No class is left out."""
    counts = np.bincount(labels)
    floors = np.minimum(counts, np.clip(size // (2 * len(counts)), 2, _ROWS_PER_CLASS))
    spare = counts - floors
    share = np.clip((size - floors.sum()) / max(spare.sum(), 1), 0, 1)
    quotas = floors + np.diff(np.round(spare.cumsum() * share), prepend=0).astype(np.intp)
    members = np.split(np.argsort(labels, kind="stable"), counts.cumsum()[:-1])
    return [rng.choice(rows, quota, replace=False) for rows, quota in zip(members, quotas, strict=True)]


def voters_and_judged(labels: Indices, size: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """A sample split two to one within each class. A class of one row only votes."""
    splits = [np.split(rows, [(len(rows) + 1) // 3]) for rows in stratified_sample(labels, size, rng)]
    judged, voters = map(np.concatenate, zip(*splits, strict=True))
    # Equally near voters are taken in order, which must not favour a class.
    return rng.permutation(voters), judged
