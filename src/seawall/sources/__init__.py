"""Files to records. The format of each comes from its content."""

import warnings
from collections.abc import Iterator
from typing import Any

import polars as pl

from seawall.records import readable
from seawall.sources.options import Options
from seawall.sources.reading import Reading, Source, problems

__all__ = ["Options", "Reading", "Source", "batches", "problems", "read"]


def batches(source: Source, **options: Any) -> Iterator[pl.DataFrame]:
    """Stream the flows of files, folders, globs or `-` in bounded frames. The options are those of `Options`.

    An input that is damaged or unknown gives a warning, and an error if nothing else could be read.
    """
    reading = Reading(source, Options(**options))
    for batch in reading:
        yield readable(batch.records)
    for problem in problems(reading.inputs):
        warnings.warn(problem, stacklevel=2)


def read(source: Source, **options: Any) -> pl.DataFrame:
    """All the flows as one frame, with addresses as text."""
    return pl.concat([readable(pl.DataFrame()), *batches(source, **options)])
