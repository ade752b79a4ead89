"""Reading spread over workers: each takes a lot of files, and sends back only their summaries."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from seawall.engine.summarising import Part, Summaries, summarise
from seawall.errors import SeawallError
from seawall.inputs import Input, Totals
from seawall.results import Sensor
from seawall.sources import Options, Reading, buckets
from seawall.sources.places import File
from seawall.support.cluster import as_finished
from seawall.support.console import progress
from seawall.support.files import STANDARD_INPUT

LOT_BYTES, LOT_FILES = 2**24, 200


@dataclass
class _Answer:
    inputs: list[Input]
    totals: Totals
    parts: list[Part]


def summarise_on(
    client: Any, files: list[File], options: Options, into: Summaries, sensors: dict[int, Sensor]
) -> tuple[list[Input], Totals]:
    if any(file.path == STANDARD_INPUT for file in files):
        raise SeawallError(
            "workers cannot read standard input; name files, or leave out --workers and --cluster"
        )
    lots, answers, totals = list(_lots(files, options)), {}, Totals()
    with progress("Reading", sum(file.size for file in files) or None) as advance:
        for number, answer in as_finished(client, (partial(_read, _anywhere(lot), options) for lot in lots)):
            for part in answer.parts:
                into.add(part, sensors)
            totals = Totals(**{name: sum_ + vars(answer.totals)[name] for name, sum_ in vars(totals).items()})
            answers[number] = [
                replace(it, path=file.path) for it, file in zip(answer.inputs, lots[number], strict=True)
            ]
            advance(sum(file.size for file in lots[number]))
    return [account for number in sorted(answers) for account in answers[number]], totals


def _lots(files: list[File], options: Options) -> Iterator[list[File]]:
    lot: list[File] = []
    for file in files:
        # A series of exporter captures shares its templates.
        if options.format != "netflow" and (len(lot) == LOT_FILES or sum(it.size for it in lot) >= LOT_BYTES):
            yield lot
            lot = []
        lot.append(file)
    yield from [lot] if lot else []


def _anywhere(lot: list[File]) -> list[File]:
    """A worker has a working folder of its own."""
    return [it if buckets.is_url(it.path) else replace(it, path=str(Path(it.path).absolute())) for it in lot]


def _read(lot: list[File], options: Options) -> _Answer:
    reading = Reading(lot, options)
    return _Answer(reading.inputs, reading.totals, [summarise(batch, options) for batch in reading])
