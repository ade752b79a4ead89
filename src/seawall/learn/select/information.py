"""Merging subsets of columns by mutual information (Sanjalawe and Althobaiti 2023)."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

BINS = 20

Codes = NDArray[np.integer]


def discretise(cells: NDArray[np.float64], *, categorical: bool = False) -> Codes:
    """At most `BINS` codes: the values themselves, or else quantiles or the commonest categories."""
    values, counts = np.unique(cells, return_counts=True)
    if categorical or len(values) <= BINS:
        commonness = np.argsort(np.argsort(-counts, kind="stable"))
        return np.minimum(commonness, BINS - 1).astype(np.uint8)[np.searchsorted(values, cells)]
    edges = values[np.searchsorted(counts.cumsum(), np.arange(1, BINS) * len(cells) / BINS)]
    # A value that fills several quantiles gets a bin to itself, or all smaller ones would be lost in it.
    repeated = edges[1:][edges[1:] == edges[:-1]]
    return np.searchsorted(np.union1d(edges, np.nextafter(repeated, -np.inf)), cells).astype(np.uint8)


def entropy(codes: Codes) -> float:
    return float(entr(np.bincount(codes) / len(codes)).sum())


def mutual_information(column: Codes, other: Codes) -> float:
    """In nats, between a discretised column and any codes."""
    joint = other.astype(np.intp) * BINS + column
    # Rounded, so that columns that are equally informative tie exactly.
    return max(round(entropy(column) + entropy(other) - entropy(joint), 12), 0.0)


def redundancy(column: Codes, other: Codes) -> float:
    """From 0 for independent or constant columns to 1 for copies."""
    scale = np.sqrt(entropy(column) * entropy(other))
    return float(mutual_information(column, other) / scale) if scale else 0.0


def combine(
    subsets: Sequence[Sequence[int]],
    codes: Mapping[int, Codes],
    labels: Codes,
    *,
    max_features: int,
    max_redundancy: float,
) -> list[int]:
    """Take the subsets' columns, the most informative first, unless they repeat one that is already taken.

    A column that heads what is left of every subset is taken whatever it repeats.
    """
    relevance = {column: mutual_information(codes[column], labels) for column in set().union(*subsets)}
    accepted: list[int] = []
    # The best column left heads each subset that holds it, so heading all is being in all.
    for column in sorted(relevance, key=lambda column: (-relevance[column], column)):
        unanimous = all(column in subset for subset in subsets)
        if unanimous or all(redundancy(codes[column], codes[taken]) < max_redundancy for taken in accepted):
            accepted.append(column)
        if len(accepted) == max_features:
            break
    return accepted
