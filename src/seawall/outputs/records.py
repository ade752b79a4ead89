"""Flow records written out as Parquet or CSV."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from seawall import addresses
from seawall.files import replacing
from seawall.records import readable
from seawall.sources import Reading, problems

SUFFIXES = (".parquet", ".csv")
STANDARD_OUTPUT = ("-", "/dev/stdout")
_OUTSIDE_TEXT = ("sensor", "resource", "label")


def write(reading: Reading, path: Path | None, hosts: Iterable[str] = ()) -> int:
    """Read everything, write the records that involve `hosts` if any are named, and return their number."""
    ranges = addresses.networks(hosts)
    written = 0

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal written
        for batch in reading:
            flows = batch.records
            if ranges:
                flows = flows.filter(
                    addresses.within(pl.col("src"), ranges) | addresses.within(pl.col("dst"), ranges)
                )
            written += len(flows)
            if path:
                yield readable(flows)
        # Raised here, before a file of nothing can take the place of an earlier one.
        problems(reading.inputs)

    with ExitStack() as stack:
        if path is None:
            next(frames(), None)
        elif path.suffix.lower() == ".parquet":
            _write_parquet(frames(), stack.enter_context(replacing(path)))
        else:
            piped = str(path) in STANDARD_OUTPUT
            file = (
                sys.stdout.buffer
                if piped
                else stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
            )
            file.write(readable(pl.DataFrame()).write_csv().encode())
            file.flush()
            for frame in frames():
                # A spreadsheet would run a cell that starts like a formula.
                safe = frame.with_columns(pl.col(_OUTSIDE_TEXT).str.replace(r"^[=+\-@\t\r]", "'$0"))
                safe.write_csv(file, include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")
    return written


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        # Polars would wrap an error in one of its own.
        try:
            yield from frames
        except Exception as error:  # noqa: BLE001 - raised again below
            failures.append(error)

    register_io_source(source, schema=readable(pl.DataFrame()).schema).sink_parquet(
        path, compression="snappy"
    )
    if failures:
        raise failures[0]


def account_json(reading: Reading) -> str:
    return json.dumps(
        {"inputs": list(map(asdict, reading.inputs)), "totals": asdict(reading.totals)}, indent=1
    )
