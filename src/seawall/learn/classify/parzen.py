"""Class probabilities from sums of Gaussian kernels: one probabilistic neural network (Specht, 1990)."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from seawall.kernels.compiled import kernel

Floats = NDArray[np.floating[Any]]

_ROWS_PER_TASK = 2048
# Keeps a squared distance within single precision, in units of the kernel's width.
_FARTHEST = 1e15


def kernel_probabilities(
    X: Floats, patterns: Floats, codes: NDArray[np.intp], weights: Floats, sigma: float
) -> Floats:
    """For each row and class, the share of the weighted kernels around that class's patterns.

    `codes` gives each pattern's class. It must ascend and hold every class.
    """
    if patterns.shape != (len(codes), X.shape[1]) or weights.shape != codes.shape:
        raise ValueError("the patterns do not match their classes, their weights or the rows")

    def scaled(rows: Floats) -> Floats:
        units = ((rows - patterns[0]) / (sigma * 2**0.5)).clip(-_FARTHEST, _FARTHEST)
        return np.pad(units.astype(np.float32), ((0, 0), (0, -X.shape[1] % 4)))

    features = np.ascontiguousarray(scaled(patterns).T)
    handicaps = np.log(weights.max() / weights).astype(np.float32)
    bounds = np.flatnonzero(np.diff(codes, prepend=-1, append=-1))

    def sums(start: int) -> NDArray[np.int64]:
        return _kernel_sums(
            np.ascontiguousarray(scaled(X[start : start + _ROWS_PER_TASK])), features, handicaps, bounds
        )

    with ThreadPoolExecutor(cpu_count()) as pool:
        totals = np.concatenate(list(pool.map(sums, range(0, len(X), _ROWS_PER_TASK))))
    return np.asarray(totals / totals.sum(axis=1, keepdims=True))


@kernel
def _kernel_sums(
    X: Floats, features: Floats, handicaps: Floats, bounds: NDArray[np.intp]
) -> NDArray[np.int64]:
    """Kernels relative to each row's largest, so none underflows, in fixed point.

    The minimum and the sums are taken over integers because only those vectorise without reordering floats.
    """
    sums = np.zeros((len(X), len(bounds) - 1), dtype=np.int64)
    costs = np.empty_like(handicaps)
    # Floats that are not negative sort as their bits do.
    bits = costs.view(np.int32)
    for row in range(len(X)):
        for p in range(len(costs)):
            costs[p] = handicaps[p]
        for j in range(0, len(features), 4):
            x0, x1, x2, x3 = X[row, j], X[row, j + 1], X[row, j + 2], X[row, j + 3]
            f0, f1, f2, f3 = features[j], features[j + 1], features[j + 2], features[j + 3]
            for p in range(len(costs)):
                d0, d1, d2, d3 = f0[p] - x0, f1[p] - x1, f2[p] - x2, f3[p] - x3
                costs[p] += (d0 * d0 + d1 * d1) + (d2 * d2 + d3 * d3)
        least_bits = bits[0]
        for p in range(len(bits)):
            least_bits = min(least_bits, bits[p])
        least = np.int32(least_bits).view(np.float32)
        for code in range(len(bounds) - 1):
            members, total = costs[bounds[code] : bounds[code + 1]], np.int64(0)
            for p in range(len(members)):
                total += np.int32(_decay(members[p] - least) * np.float32(2**30))
            sums[row, code] = total
    return sums


@kernel
def _decay(cost: Any) -> Any:
    """exp(-cost) within 1e-5, as a short series to the 32nd power. The library's exp does not vectorise."""
    t = min(cost, np.float32(24)) * np.float32(-1 / 32)
    series = np.float32(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * t + np.float32(coefficient)
    for _ in range(5):
        series *= series
    return series
