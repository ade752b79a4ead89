"""Stratified draws of rows. A class of one row is never lost, and copies of a row are never parted."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from seawall.learn.select.sampling import stratified_sample

Rows = NDArray[np.intp]


def draw_seed(random: np.random.Generator) -> int:
    return int(random.integers(2**31 - 1))


def at_most(size: int, rows: Rows, codes: Rows, random: np.random.Generator) -> Rows:
    """A sample of `rows` that leaves out none of their classes."""
    return rows[np.sort(np.concatenate(stratified_sample(codes[rows], size, random)))]


def folds(
    X: NDArray[Any], classes: NDArray[Any], count: int, random: np.random.Generator
) -> list[tuple[Rows, Rows]]:
    """Training and validation rows for up to `count` folds. Every class is in every training part."""
    _, first, group = np.unique(
        pl.DataFrame(X, orient="row").hash_rows(), return_index=True, return_inverse=True
    )
    fold = np.full(len(first), -1)
    dealt = 0
    for name in np.unique(classes):
        # In row order, since hashes change between versions of Polars.
        groups = random.permutation(group[np.sort(first[classes[first] == name])])
        # One group is held back, so that the class stays in every training part.
        fold[groups[1:]] = (dealt + np.arange(len(groups[1:]))) % count
        dealt += len(groups[1:])
    of_row = fold[group]
    parts = [(np.flatnonzero(of_row != k), np.flatnonzero(of_row == k)) for k in range(min(count, dealt))]
    return parts or [(np.arange(len(X)),) * 2]


def holdout(X: NDArray[Any], classes: NDArray[Any], random: np.random.Generator) -> tuple[Rows, Rows]:
    """Training rows, and a tenth for validation. A table too small to spare any validates on all its rows."""
    training, validation = folds(X, classes, 10, random)[0]
    enough = len(np.unique(X[validation[:1000]], axis=0)) >= 10
    return (training, validation) if enough else (np.arange(len(X)),) * 2
