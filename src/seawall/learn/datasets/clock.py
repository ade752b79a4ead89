"""When each row of a table happened."""

import polars as pl

from seawall.errors import SeawallError
from seawall.learn.columns import DataError, find_columns
from seawall.learn.datasets.benchmarks import Benchmark
from seawall.learn.datasets.leaks import is_time
from seawall.sources import times
from seawall.sources.logs import cic


def read_times(frame: pl.DataFrame, name: str | None, benchmark: Benchmark, path: str) -> pl.Series:
    """Numbers that put the rows in time order, and null for a row whose time cannot be read."""
    found = find_columns(frame.columns, [name]).values() if name else (c.name for c in frame if is_time(c))
    if (name_there := next(iter(found), None)) is None:
        problem = f"there is no column {name}" if name else "no column holds times; name one with --time"
        raise DataError(f"{path}: {problem}. If the rows are in time order, use --split order")
    column = frame[name_there]
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return column.to_physical().cast(pl.Float64).alias("time")
    column = column.cast(pl.String).str.strip_chars()
    if "CIC" in benchmark.name:
        column, order = cic.FLOWS.prepare(column.to_frame("Timestamp")).to_series(), cic.FLOWS.date_order
    else:
        column, order = column.str.replace(r"^([^:]+[-/.]\d+)$", "$1 00:00"), _date_order(column, path)
    moments = times.parse(column, order=order).cast(pl.Int64) / 1e6
    if moments.count() * 2 < len(moments):
        raise DataError(f"{path}: most of the column {name_there} cannot be read as times")
    return moments.alias("time")


def _date_order(column: pl.Series, path: str) -> str | None:
    try:
        return times.date_order(column.drop_nulls().str.head(10).unique(maintain_order=True))
    except SeawallError as error:
        raise DataError(
            f"{path}: in the column {column.name} the day could come first or second; write dates like "
            "2026-09-01, or use --split order"
        ) from error
