"""Columns that tell a model which row it is looking at, and not what the traffic was like."""

import re
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from seawall.learn.datasets.benchmarks import Benchmark
from seawall.support.tables import column_key

_END = "(s|d|ds|src|dst|dest|source|destination|client|server|idorig|idresp)"
_NAMES = {
    "address": re.compile(f"{_END}(ip|addr|address|ipaddr|ipaddress|mac)|id(orig|resp)h"),
    "port": re.compile(f"{_END}port|id(orig|resp)p"),
    "time": re.compile("timestamp|ts|date|datetime|(s|l|start|end|last)time"),
    "row id": re.compile(r"(row|flow|record|u|uu)?id|index|row(number)?|unnamed\d+|indexlevel\d+"),
}
_CONTENTS = {
    "address": r"^(\d{1,3}(\.\d{1,3}){3}(\D|$)|[0-9a-fA-F]{0,4}(:[0-9a-fA-F]{0,4}){3,7}$|[0-9a-fA-F]*::)",
    "time": r"^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}([ T]|$)|\d\d?:\d\d:\d\d",
}
_LABEL_NAME = re.compile("label|attack|class|categor|target|malicious|family|threat")
_SAMPLE_ROWS = 2000
_ENOUGH_ROWS = 50
# Seconds since 1970, from 1998 to 2040.
_EPOCH_SECONDS = (9e8, 2.2e9)
# Independent draws that land this often on neighbouring values would also land on the same one.
_TELLING_NEIGHBOURS = 30
_MOST_CLASS_CODES = 20


def leak_reason(column: pl.Series, attack: pl.Series | None, benchmark: Benchmark) -> str | None:
    """Why a column must not be a feature, if it must not."""
    key = column_key(column.name)
    if not column.count():
        return "empty"
    if benchmark.marks and key in map(column_key, benchmark.labels):
        return "another label"
    for reason, pattern in _NAMES.items():
        if pattern.fullmatch(re.sub(r"\W", "", key)):
            return reason
    if any(fnmatchcase(key, column_key(pattern)) for pattern in benchmark.leaks):
        return "known leak"
    if attack is not None and _LABEL_NAME.search(key) and gives_away(column, attack):
        return "another label"
    if column.dtype == pl.String:
        return _text_reason(column)
    if _holds_epoch_times(column):
        return "time"
    nameless_index = column.name == "column_1" and column.is_unique().all() and (column % 1 == 0).all()
    return "row id" if nameless_index or _numbers_rows(column) else None


def is_time(column: pl.Series) -> bool:
    if _NAMES["time"].fullmatch(re.sub(r"\W", "", column_key(column.name))) or column.dtype.is_temporal():
        return True
    if column.dtype == pl.String:
        return _text_reason(column) == "time"
    return column.dtype == pl.Float64 and _holds_epoch_times(column)


def _holds_epoch_times(column: pl.Series) -> bool:
    cells = column.drop_nulls().to_numpy()
    if len(cells) < _ENOUGH_ROWS or not cells.min() < cells.max() < 1.2 * cells.min():
        return False
    earliest, latest = _EPOCH_SECONDS
    return any(earliest <= cells.min() / unit <= latest for unit in (1, 1e3, 1e6, 1e9))


def _numbers_rows(column: pl.Series) -> bool:
    """Whether numbers were dealt out to the rows: in the file's order, or each once and close together."""
    cells = column.drop_nulls().to_numpy()
    if len(cells) < _ENOUGH_ROWS:
        return False
    steps = np.diff(cells)
    # A count starts again in each of several joined files, so a few steps may go the other way.
    if max((steps > 0).mean(), (steps < 0).mean()) >= 0.95:
        return True
    # Repeats among the first rows spare the sort of nearly every column of a large table.
    if any(len(np.unique(part)) < 0.999 * len(part) for part in (cells[:_SAMPLE_ROWS], cells[::97])):
        return False
    gaps = np.diff(np.sort(cells))
    repeats, gaps = (gaps == 0).sum(), gaps[gaps > 0]
    neighbours = np.isclose(gaps, gaps.min(), rtol=1e-3, atol=0).sum()
    return bool(neighbours >= _TELLING_NEIGHBOURS * (1 + repeats))


def repeated_ids(features: pl.DataFrame) -> list[str]:
    """Identifiers that were copied with their rows, and so show only among the distinct rows."""
    first = features.hash_rows().is_first_distinct()
    distinct = int(first.sum())
    if not _ENOUGH_ROWS <= distinct < features.height:
        return []
    suspects = [
        cells.name
        for cells in (column.filter(first) for column in features)
        if (cells.n_unique() == distinct if cells.dtype == pl.String else _numbers_rows(cells))
    ]
    others = pl.DataFrame([column for column in features if column.name not in suspects])
    # Where the other columns cannot tell rows apart, a suspect may be a measurement that fills its range.
    return suspects if suspects and others.width and others.hash_rows().n_unique() > 0.9 * distinct else []


def copies_label(column: pl.Series, labels: pl.Series, attack: pl.Series) -> bool:
    """Whether a column spells the label another way: with one value for all of a side, or as a class's flag."""
    values = column.n_unique()
    if not 2 <= values <= len(column) / 5:
        return False
    if gives_away(column, attack):
        # Numbers with more values than there could be classes are a measurement, however telling.
        codes = column.dtype == pl.String or values <= max(labels.n_unique(), _MOST_CLASS_CODES)
        return codes and min(column.filter(attack).n_unique(), column.filter(~attack).n_unique()) == 1
    if values > 2:
        return False
    pairs = pl.DataFrame({"value": column, "label": labels}).group_by("value", "label").len()
    flags = pairs.filter(pl.col("value").is_unique(), pl.col("len") >= _ENOUGH_ROWS)
    return pairs["label"].is_unique().all() and not flags.is_empty()


def _text_reason(column: pl.Series) -> str | None:
    cells = column.drop_nulls()
    sample = cells.gather_every(len(cells) // _SAMPLE_ROWS + 1)
    for reason, pattern in _CONTENTS.items():
        if sample.str.contains(pattern).sum() * 2 > len(sample):
            return reason
    return "row id" if len(cells) >= _ENOUGH_ROWS and cells.is_unique().all() else None


def gives_away(column: pl.Series, attack: pl.Series) -> bool:
    """Whether a column of few values says by itself which rows are attacks."""
    values = column.n_unique()
    if attack.n_unique() < 2 or values * 5 > len(column):
        return False
    return pl.DataFrame({"value": column, "attack": attack}).n_unique() == values
