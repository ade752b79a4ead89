"""Finding, for each row, the nearest of a set of anchor rows."""

import numpy as np
from numpy.typing import NDArray

from seawall.kernels.compiled import kernel

Points = NDArray[np.float32]


def nearest(points: Points, anchors: Points, cap: float) -> tuple[NDArray[np.intp], Points]:
    """Each point's nearest anchor, the first if several tie, and how far it is.

    Distance is the sum of the differences in each column, and no column adds more than `cap`.
    """
    if not len(anchors) or points.shape[1:] != anchors.shape[1:]:
        raise ValueError(f"points of shape {points.shape} do not fit anchors of shape {anchors.shape}")
    found, distances = np.empty(len(points), np.intp), np.empty(len(points), np.float32)
    by_column = np.ascontiguousarray(anchors.T, np.float32)
    _search(np.ascontiguousarray(points, np.float32), by_column, np.float32(cap), found, distances)
    return found, distances


@kernel
def _search(
    points: Points, by_column: Points, cap: np.float32, found: NDArray[np.intp], distances: Points
) -> None:
    """Anchors lie along the inner axis, so that each loop over them is vectorised."""
    sums = np.empty(by_column.shape[1], np.float32)
    bits = sums.view(np.int32)
    for row in range(len(points)):
        sums[:] = 0
        for column in range(points.shape[1]):
            value = points[row, column]
            for anchor in range(len(sums)):
                difference = abs(by_column[column, anchor] - value)
                sums[anchor] += difference if difference < cap else cap
        # Positive floats sort as their bits do, so one minimum of integers finds the distance and its anchor.
        least = np.int64(2**63 - 1)
        for anchor in range(len(sums)):
            least = min(least, np.int64(bits[anchor]) << 32 | anchor)
        found[row] = least & 0xFFFFFFFF
        distances[row] = sums[found[row]]
