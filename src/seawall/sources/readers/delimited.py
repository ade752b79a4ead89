"""Tables in text, with any separator, under a header or in a known order."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import polars as pl

from seawall import tables
from seawall.errors import SeawallError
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
_DIGITS_AND_MARKS = re.compile(r"-?\d[\d.,\s]*(?:[eE][-+]?\d+)?")
_EITHER_MARK = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
# From 1982 to 2119, in days since 1900.
_DAY_NUMBER = re.compile(r"[3-7]\d{4}(?:[.,]\d+)?")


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
        quoted = self.quoted and b'"' in data
        if regular and not self.padded and not quoted:
            rows = self._parse(data)
            # Only if every column has a gap can a row be empty.
            blank = pl.lit(
                all(column.has_nulls() for column in rows) and as_series(data).str.contains(_NO_ROW)
            )
            return rows.with_columns(pl.when(blank).then(pl.lit(NOT_A_ROW)).alias(SKIP))
        sorted_out = self._sort_out(as_series(data), quoted)
        return self._parse(as_bytes(sorted_out["line"])).with_columns(sorted_out[SKIP])

    def next_header(self, data: bytes, start: int) -> tuple[int, int, Layout] | None:
        if not (self.mark and may_contain(data, self.mark)):
            return None
        while (found := data.find(self.mark, start)) >= 0:
            begin, start = data.rfind(b"\n", 0, found) + 1, data.index(b"\n", found) + 1
            line = data[begin:start].decode("utf-8-sig", errors="replace").strip("\r\n")
            if header := _from_header(line, (self.declaration,)):
                return begin, start, replace(self, fields=header.fields)
        return None

    def _sort_out(self, lines: pl.Series, quoted: bool) -> pl.DataFrame:
        """Remove padding, and empty the lines that are no sound row, giving each a reason."""
        separator, width = f"\\x{ord(self.separator):02x}", len(self.fields)
        if self.padded and quoted:
            lines = lines.str.strip_chars(" ").str.replace_all(f'("[^"]*")| *({separator}) *', "${1}${2}")
        elif self.padded or self.separator == " ":
            lines = lines.str.strip_chars(" ").str.replace_all(
                f" +{separator} *|{separator} +", self.separator
            )
        line, least = pl.col("line"), self.declaration.least_fields
        # Each quoted cell shrinks to a mark, which only a separator may follow.
        bare = line.str.replace_all(f'(^|{separator})"(?:[^"]|"")*"', "${1}\x01") if quoted else line
        filled = bare.str.strip_chars_end(self.separator).str.count_matches(separator) + 1
        skip = (
            pl.when(line.str.contains("|".join(filter(None, (_NO_ROW, self.declaration.not_rows)))))
            .then(pl.lit(NOT_A_ROW))
            .when(pl.lit(quoted) & bare.str.contains(f'"|\x01[^{separator}]'))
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
        """Integers parse fastest, then floats. Failing both, what is no number stays text, to be counted."""
        types = [pl.Int64(), pl.Float64()] if self.whole_numbers else [pl.Float64()]
        for number in () if self.decimal_comma else types:
            with suppress(pl.exceptions.ComputeError):
                return self._parse_as(data, number)
        rows = self._parse_as(data, pl.String())
        return rows.with_columns(
            tables.parse_numbers(rows[name].str.strip_chars(), decimal_comma=self.decimal_comma)
            .cast(pl.String)
            .fill_null(rows[name])
            for name in self._numbers & {*rows.columns}
        )

    @property
    def _numbers(self) -> set[str]:
        return {*self.declaration.number_fields, *(() if self.text_times else self.declaration.time_fields)}

    def _parse_as(self, data: bytes, number: pl.DataType) -> pl.DataFrame:
        numbers = self._numbers
        names = [field or f"column {position}" for position, field in enumerate(self.fields)]
        table = pl.scan_csv(
            data,
            has_header=False,
            separator=self.separator,
            quote_char='"' if self.quoted else None,
            schema={name: number if name in numbers else pl.String for name in names},
            null_values=dict.fromkeys(numbers & {*names}, "-"),
            encoding="utf8" if data.isascii() else "utf8-lossy",
            ignore_errors=number == pl.String,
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
            layout = _fitted(layout, lines[position + 1 : position + _SAMPLE_LINES], options)
            # Rows above a header, as in files joined end to end, are no title.
            rows_above = any(_is_row(above, layout) for above in lines[:position])
            return layout, 0 if rows_above else position + 1
    return None


def recognise_row(
    lines: Sequence[str], declarations: tuple[Declaration, ...], options: Options
) -> tuple[Layout, int] | None:
    for position, line in enumerate(lines[:MAX_TITLE_LINES]):
        if layout := _from_row(line, declarations, options.log_format):
            return _fitted(layout, lines[position : position + _SAMPLE_LINES], options), 0
    return None


def _is_row(line: str, layout: Delimited) -> bool:
    cells = _cells(line, layout.separator)
    return (
        not line.startswith("#")
        and bool(_HOLDS_ADDRESS.search(line))
        and sum(map(bool, cells)) > len(layout.fields) / 2
    )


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
    time_fields, number_fields = layout.declaration.time_fields, layout.declaration.number_fields

    def written(fields: Sequence[str], lines: Sequence[str]) -> list[str]:
        columns = [position for position, field in enumerate(layout.fields) if field in fields]
        rows = (_cells(line, separator) for line in lines)
        return [row[at].strip() for row in rows for at in columns if at < len(row)]

    unquoted = re.sub(r'"[^"\n]*"', "x", text)
    first_times = written(time_fields, sample[:3])
    text_times = not all(map(_NUMBER.fullmatch, first_times))
    if separator in ",;" and first_times and all(map(_DAY_NUMBER.fullmatch, first_times)):
        raise SeawallError(
            f"the time {first_times[0]} looks like a spreadsheet's count of days; save that column as dates and times"
        )
    order = options.date_order or layout.date_order
    if text_times and not options.date_order:
        order = times.date_order(written([*time_fields, "date"], sample), order)
    # Only these can hold a decimal comma, and looking costs more than reading a small file does.
    marked = separator == ";" or re.search(r'"-?[\d.]+,\d' if separator == "," else r",(?<=\d,)\d", text)
    return replace(
        layout,
        date_order=order,
        quoted=separator in ",;" or f'{separator}"' in text,
        padded=separator != " " and (f"{separator} " in unquoted or f" {separator}" in unquoted),
        decimal_comma=bool(marked)
        and _has_decimal_comma(written([*number_fields, *time_fields], sample), separator),
        text_times=text_times,
        whole_numbers=not any(
            _FRACTION.fullmatch(cell) for line in sample[:3] for cell in _cells(line, separator)
        ),
    )


def _has_decimal_comma(cells: Sequence[str], separator: str) -> bool:
    """A mark that a number repeats parts its thousands. Otherwise its last mark is the decimal one."""
    doubtful = None
    for cell in filter(_DIGITS_AND_MARKS.fullmatch, cells):
        if _EITHER_MARK.fullmatch(cell):
            doubtful = doubtful or cell
        elif marks := re.findall("[.,]", cell):
            return bool(marks[-1] == ",") == (marks.count(marks[-1]) == 1)
    # Where commas part the cells, points are the decimal marks.
    if doubtful and separator != ",":
        raise SeawallError(
            f"the mark in {doubtful} could part decimals or thousands;"
            " save the table with commas between its cells, decimal points and no thousands separators"
        )
    return False
