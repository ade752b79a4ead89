"""Lines that follow a pattern, as web servers write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from seawall.sources.declaration import NOT_A_ROW, SKIP, Declaration
from seawall.sources.options import Options
from seawall.sources.readers.lines import MAX_TITLE_LINES, Layout, as_series


@dataclass(frozen=True)
class Patterned(Layout):
    pattern: str
    """A regular expression whose groups are named after fields."""

    def rows(self, data: bytes, lines: int) -> pl.DataFrame:
        line, found = pl.col("line"), pl.col("found")
        skip = pl.when(found.struct[0].is_null()).then(
            pl.when(line.str.contains(r"^\s*(#|$)"))
            .then(pl.lit(NOT_A_ROW))
            .otherwise(pl.lit("not a line of this format"))
        )
        matched = as_series(data).to_frame().lazy().with_columns(found=line.str.extract_groups(self.pattern))
        return matched.select(found.struct.unnest(), skip.alias(SKIP)).collect(engine="streaming")


def recognise(
    lines: Sequence[str], declarations: tuple[Declaration, ...], options: Options
) -> tuple[Layout, int] | None:
    for declaration in declarations:
        for pattern in declaration.patterns(options.log_format):
            # Python's matcher backtracks, so it is shown only so much of a line.
            if any(re.match(pattern, line[:2000]) for line in lines[:MAX_TITLE_LINES]):
                return Patterned(declaration, options.date_order, pattern), 0
    return None
