"""Finding, for each row, the nearest of a set of anchor rows."""

import numpy as np
from numpy.typing import NDArray

from seawall.compiled import kernel, loop

Points = NDArray[np.float32]


def nearest(points: Points, anchors: Points, cap: float) -> tuple[NDArray[np.intp], Points]:
    """Each point's nearest anchor, the first if several tie, and how far it is.

    Distance is the sum of the differences in each column, and no column adds more than `cap`.
    """
    found, distances = np.empty(len(points), np.intp), np.empty(len(points), np.float32)
    by_column = np.ascontiguousarray(anchors.T, np.float32)
    _search(np.ascontiguousarray(points, np.float32), by_column, np.float32(cap), found, distances)
    return found, distances


@kernel
def _search(
    points: Points, by_column: Points, cap: np.float32, found: NDArray[np.intp], distances: Points
) -> None:
    sums = np.empty(by_column.shape[1], np.float32)
    for row in range(len(points)):
        measure(points[row], by_column, cap, sums)
        found[row] = sums.argmin()
        distances[row] = sums[found[row]]


@loop
def measure(point: Points, by_column: Points, cap: np.float32, sums: Points) -> None:
    """The distance to every anchor. Anchors lie along the inner axis, so that the loop is vectorised."""
    sums[:] = 0
    for column in range(len(point)):
        value, anchors = point[column], by_column[column]
        for anchor in range(len(sums)):
            difference = abs(anchors[anchor] - value)
            sums[anchor] += difference if difference < cap else cap
