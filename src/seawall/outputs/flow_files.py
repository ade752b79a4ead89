"""Flow records written out as Parquet or CSV."""

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from seawall import addresses
from seawall.files import replacing
from seawall.records import readable
from seawall.sources import Reading, of_one_kind, problems
from seawall.threads import ahead

SUFFIXES = (".parquet", ".csv")
STANDARD_OUTPUT = ("-", "/dev/stdout")


def write(reading: Reading, path: Path | None, hosts: Iterable[str] = ()) -> int:
    """Read everything, write the records that involve `hosts` if any are named, and return their number."""
    ranges = addresses.networks(hosts)
    written = 0

    def wanted() -> Iterator[pl.DataFrame]:
        nonlocal written
        for records in of_one_kind(reading):
            ends = [
                addresses.within(pl.col(end), ranges) for end in ("src", "dst", "client") if end in records
            ]
            kept = records.filter(pl.any_horizontal(ends)) if ranges else records
            written += len(kept)
            yield readable(kept)
        # Raised here, before a file of nothing can take the place of an earlier one.
        problems(reading.inputs)

    if path is None:
        deque(reading, maxlen=0)
        return 0
    frames = ahead(wanted())
    with ExitStack() as stack:
        piped = str(path) in STANDARD_OUTPUT
        scratch = path if piped else stack.enter_context(replacing(path))
        first = next(frames, readable(pl.DataFrame()))
        if path.suffix.lower() == ".parquet":
            _write_parquet(chain([first], frames), first.schema, scratch)
        else:
            file = sys.stdout.buffer if piped else stack.enter_context(scratch.open("wb"))
            for frame in chain([first], frames):
                # A spreadsheet would run a cell that starts like a formula.
                safe = frame.with_columns(pl.col(pl.String).str.replace(r"^[=+\-@\t\r']", "'$0"))
                safe.write_csv(file, include_header=frame is first, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")
    return written


def _write_parquet(frames: Iterator[pl.DataFrame], schema: pl.Schema, path: Path) -> None:
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        # Polars would wrap an error in one of its own.
        try:
            yield from frames
        except Exception as error:  # noqa: BLE001 - raised again below
            failures.append(error)

    register_io_source(source, schema=schema).sink_parquet(path, compression="snappy")
    if failures:
        raise failures[0]


def account_json(reading: Reading) -> str:
    return json.dumps(
        {"inputs": list(map(asdict, reading.inputs)), "totals": asdict(reading.totals)}, indent=1
    )
