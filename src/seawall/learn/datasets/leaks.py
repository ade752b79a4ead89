"""Columns that tell a model which row it is looking at, and not what the traffic was like."""

import re
from fnmatch import fnmatchcase

import polars as pl

from seawall.learn.datasets.benchmarks import Benchmark
from seawall.tables import column_key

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


def leak_reason(column: pl.Series, attack: pl.Series | None, benchmark: Benchmark) -> str | None:
    """Why a column must not be a feature, if it must not."""
    key = column_key(column.name)
    if column.dtype not in (pl.Float64, pl.String):
        return "neither numbers nor text"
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
    counts_rows = len(column) >= _ENOUGH_ROWS and not column.has_nulls() and (column.diff() == 1).all()
    nameless_index = column.name == "column_1" and column.is_unique().all() and (column % 1 == 0).all()
    return "row id" if counts_rows or nameless_index else None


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
