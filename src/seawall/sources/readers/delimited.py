"""Tables in text, with any separator, under a header or in a known order."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import polars as pl

from seawall.sources import times
from seawall.sources.declaration import NOT_A_ROW, SKIP, Declaration
from seawall.sources.options import Options
from seawall.sources.readers.lines import (
    MAX_TITLE_LINES,
    Layout,
    as_bytes,
    as_series,
    may_contain,
    occurrences,
)

SEPARATORS = "\t,;| "
_SAMPLE_LINES = 200
_FIELDS_PREFIX = re.compile(r"^#\s*(fields:?[\s,;|]+)?", re.IGNORECASE)
_HOLDS_ADDRESS = re.compile(r"\d\.\d+\.\d+\.\d")
_NO_ROW = r'^"?#|^[\s,;|"]*$'
_FRACTION = re.compile(r"\s*\d+[.,]\d+\s*")
_NUMBER = re.compile(r"[\d.,eE+\s-]*")


@dataclass(frozen=True)
class Delimited(Layout):
    separator: str
    fields: tuple[str | None, ...]
    """For each column, the declared field that it holds."""
    mark: bytes | None
    """A word of the header, by which a later header is found."""
    quoted: bool = False
    padded: bool = False
    decimal_comma: bool = False
    text_times: bool = False
    whole_numbers: bool = False

    def rows(self, data: bytes, lines: int) -> pl.DataFrame:
        if self.declaration.blanks_separate and self.separator == " ":
            data = data.replace(b"\t", b" ")
        regular = occurrences(data, self.separator) == lines * (len(self.fields) - 1)
        if regular and not self.padded and not (self.quoted and b'"' in data):
            rows, skip = self._parse(data), pl.lit(None, pl.String)
        else:
            sorted_out = self._sort_out(as_series(data))
            rows, skip = self._parse(as_bytes(sorted_out["line"])), pl.lit(sorted_out[SKIP])
        blank = pl.all_horizontal(pl.all().is_null())
        return rows.with_columns(pl.coalesce(skip, pl.when(blank).then(pl.lit(NOT_A_ROW))).alias(SKIP))

    def next_header(self, data: bytes, start: int) -> tuple[int, int, Layout] | None:
        if not (self.mark and may_contain(data, self.mark)):
            return None
        while (found := data.find(self.mark, start)) >= 0:
            begin, start = data.rfind(b"\n", 0, found) + 1, data.index(b"\n", found) + 1
            line = data[begin:start].decode("utf-8-sig", errors="replace").strip("\r\n")
            if header := _from_header(line, (self.declaration,)):
                return begin, start, replace(self, fields=header.fields)
        return None

    def _sort_out(self, lines: pl.Series) -> pl.DataFrame:
        """Remove padding, and empty the lines that are no sound row, giving each a reason."""
        separator, width = f"\\x{ord(self.separator):02x}", len(self.fields)
        if self.padded or self.separator == " ":
            lines = lines.str.strip_chars(" ").str.replace_all(
                f" +{separator} *|{separator} +", self.separator
            )
        line, least = pl.col("line"), self.declaration.least_fields
        bare = line.str.replace_all(f'(^|{separator})"(?:[^"]|"")*"', "${1}x") if self.quoted else line
        filled = bare.str.strip_chars_end(self.separator).str.count_matches(separator) + 1
        skip = (
            pl.when(line.str.contains("|".join(filter(None, (_NO_ROW, self.declaration.not_rows)))))
            .then(pl.lit(NOT_A_ROW))
            .when(pl.lit(self.quoted) & bare.str.contains('"', literal=True))
            .then(pl.lit("a stray quote"))
            .when((filled > width) & (least is None))
            .then(pl.lit("too many fields"))
            .when(bare.str.count_matches(separator) + 1 < (least or width))
            .then(pl.lit("too few fields"))
        )
        frame = lines.to_frame().with_columns(skip.alias(SKIP))
        return frame.with_columns(
            line=pl.when(pl.col(SKIP).is_null()).then(line).otherwise(pl.lit(self.separator))
        )

    def _parse(self, data: bytes) -> pl.DataFrame:
        if self.whole_numbers:
            with suppress(pl.exceptions.ComputeError):
                return self._parse_as(data, pl.Int64())
        return self._parse_as(data, pl.Float64())

    def _parse_as(self, data: bytes, number: pl.DataType) -> pl.DataFrame:
        """Integers parse faster, but then any other value must fail, where with floats it is left null."""
        numbers = {
            *self.declaration.number_fields,
            *(() if self.text_times else self.declaration.time_fields),
        }
        names = [field or f"column {position}" for position, field in enumerate(self.fields)]
        table = pl.scan_csv(
            data,
            has_header=False,
            separator=self.separator,
            quote_char='"' if self.quoted else None,
            schema={name: number if name in numbers else pl.String for name in names},
            null_values=dict.fromkeys(numbers & {*names}, "-"),
            decimal_comma=self.decimal_comma,
            encoding="utf8" if data.isascii() else "utf8-lossy",
            ignore_errors=number.is_float(),
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
        return table.select(field for field in self.fields if field).collect()


def recognise_header(
    lines: Sequence[str], declarations: tuple[Declaration, ...], options: Options
) -> tuple[Layout, int] | None:
    """The layout, and the number of lines above the first row."""
    for position, line in enumerate(lines[:MAX_TITLE_LINES]):
        if not _HOLDS_ADDRESS.search(line) and (layout := _from_header(line, declarations)):
            return _fitted(layout, lines[position + 1 : position + _SAMPLE_LINES], options), position + 1
    return None


def recognise_row(
    lines: Sequence[str], declarations: tuple[Declaration, ...], options: Options
) -> tuple[Layout, int] | None:
    for position, line in enumerate(lines[:MAX_TITLE_LINES]):
        if layout := _from_row(line, declarations, options.log_format):
            return _fitted(layout, lines[position : position + _SAMPLE_LINES], options), 0
    return None


def _separators(line: str) -> list[str]:
    """Spaces part the cells only of a line that has nothing else to."""
    return [separator for separator in SEPARATORS[:-1] if separator in line] or [" "]


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _layout(declaration: Declaration, names: list[str], separator: str, *, headed: bool) -> Delimited | None:
    found = declaration.find(names)
    if found is None:
        return None
    while not names[-1]:
        names = names[:-1]
    positions = {names.index(name): field for field, name in found.items()}
    fields = tuple(positions.get(position) for position in range(len(names)))
    mark = next(found[name] for name in declaration.marks[0].split("|") if name in found)
    if declaration.blanks_separate and separator == "\t":
        separator = " "
    # A short word turns up in rows too, so it is looked for with its neighbour.
    at = min(names.index(mark), len(names) - 2)
    words = separator.join(names[at : at + 2]) if len(mark) < 7 else mark
    return Delimited(
        declaration, declaration.date_order, separator, fields, words.encode() if headed else None
    )


@lru_cache(maxsize=256)
def _from_header(line: str, declarations: tuple[Declaration, ...]) -> Delimited | None:
    line = _FIELDS_PREFIX.sub("", line)
    for separator in _separators(line):
        names = _cells(line, separator)
        for declaration in declarations:
            if layout := _layout(declaration, names, separator, headed=True):
                return layout
    return None


def _from_row(line: str, declarations: tuple[Declaration, ...], log_format: str | None) -> Delimited | None:
    for separator in _separators(line):
        cells = _cells(line, separator)
        for declaration in declarations:
            if declaration.headerless and (names := declaration.headerless(cells, log_format)):
                return _layout(declaration, names, separator, headed=False)
    return None


def _fitted(layout: Delimited, sample: Sequence[str], options: Options) -> Delimited:
    """Settle what the header does not say, from the first rows."""
    sample = [line for line in sample if line.strip(SEPARATORS) and not line.startswith("#")]
    if layout.declaration.blanks_separate and layout.separator == " ":
        sample = [line.replace("\t", " ") for line in sample]
    separator, text = layout.separator, "\n".join(sample)
    columns = [
        position for position, field in enumerate(layout.fields) if field in layout.declaration.time_fields
    ]

    def written_times(lines: Sequence[str]) -> list[str]:
        rows = (_cells(line, separator) for line in lines)
        return [row[at] for row in rows for at in columns if at < len(row) and not _NUMBER.fullmatch(row[at])]

    unquoted = re.sub(r'"[^"\n]*"', "x", text)
    text_times = bool(written_times(sample[:3]))
    order = options.date_order or layout.date_order
    return replace(
        layout,
        date_order=order or (times.date_order(written_times(sample)) if text_times else None),
        quoted=separator in ",;" or f'{separator}"' in text,
        padded=separator != " " and (f"{separator} " in unquoted or f" {separator}" in unquoted),
        decimal_comma=separator == ";" and re.search(r"\d,\d", text) is not None,
        text_times=text_times,
        whole_numbers=not any(
            _FRACTION.fullmatch(cell) for line in sample[:3] for cell in _cells(line, separator)
        ),
    )
