"""Rates over time as charts of a bounded size."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seawall.outputs.html.charts import Chart, Line, Mark
from seawall.results import Series
from seawall.words import span

# Beyond this ratio of peak to median, a linear axis would flatten the ordinary traffic.
_STEEP = 25
Floats = NDArray[np.float64]


def timeline(series: Series, name: str, points: int, height: int, marks: Sequence[Mark] = ()) -> Chart:
    """At most `points` steps. Where steps are merged, a second line has the highest, so no peak is lost."""
    times = np.array(series.times)
    steps = np.round((times - times.min()) / series.step).astype(np.int64)
    merged = math.ceil((steps.max() + 1) / points)
    slots, width = steps // merged, series.step * merged
    # A step that the series leaves out had no traffic.
    means = np.bincount(slots, series.values) / np.minimum(
        merged, steps.max() + 1 - merged * np.arange(slots.max() + 1)
    )
    peaks = np.zeros(len(means))
    np.maximum.at(peaks, slots, series.values)
    lines = [Line(name, _framed(means), "area")]
    if merged > 1:
        lines.insert(0, Line(f"busiest {span(series.step)}", _framed(peaks), "envelope"))
    if any(level is not None for level in series.usual):
        lines.append(
            Line("usual", _framed(_known_means(slots, np.array(series.usual, dtype=float))), "reference")
        )
    start, end = times.min(), times.min() + width * len(means)
    margin = max((end - start) * 0.005, width)
    floor = _logarithmic_floor(means, peaks) if marks or series.usual else None
    return Chart(
        title=f"{series.unit}, over each {span(width)}{', on a logarithmic scale' if floor else ''}",
        x=[start - margin, *(start + width * np.arange(len(means) + 1)), end + margin],
        lines=lines,
        x_name="UTC",
        x_axis="time",
        log_y_from=floor,
        stepped=True,
        from_zero=True,
        height=height,
        marks=list(marks),
    )


def _logarithmic_floor(means: Floats, peaks: Floats) -> float | None:
    busy = means[means > 0]
    if not len(busy) or peaks.max() <= _STEEP * np.median(busy):
        return None
    return float(10.0 ** math.floor(math.log10(np.quantile(busy, 0.02))))


def _known_means(slots: NDArray[np.int64], values: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.bincount(slots, np.nan_to_num(values)) / np.bincount(slots, ~np.isnan(values))


def _framed(values: Floats) -> list[float | None]:
    """The last value again, to end its step, and a blank margin on each side."""
    return [None, *values, values[-1], None]
