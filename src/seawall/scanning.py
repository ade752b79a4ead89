"""A scan: sources read into the engine, with a trained model beside the detectors if one is given."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from seawall import addresses
from seawall.detect import summary
from seawall.detect.judge import Judge
from seawall.detect.store import Store
from seawall.detect.windows import whole_minutes
from seawall.results import Result, moment
from seawall.sources import Options, Reading, Source, problems
from seawall.threads import ahead

if TYPE_CHECKING:
    from seawall.learn import Model


def scan(
    source: Source,
    *,
    model: "Model | str | os.PathLike[str] | None" = None,
    protect: Iterable[str] | str = (),
    **options: Any,
) -> Result:
    """Find the attacks in files, folders, globs, `-` or a frame of flows.

    `protect` names your own address ranges; without it the private ranges are taken as yours. The other
    options are those of `seawall.read`.
    """
    judge = Judge(addresses.networks([protect] if isinstance(protect, str) else protect))
    screen = None
    if model is not None:
        from seawall.screening import Screen

        screen = Screen(model)
    reading = Reading(source, Options(cuts=("slices", "whole") if screen else ("slices",), **options))
    with Store() as store:
        for batch in reading:
            if "client" in batch.records:
                continue
            if batch.cut != "whole":
                store.add(summary.summarise(batch.records, summary.SECONDS if batch.cut else summary.MINUTES))
            if screen and batch.cut != "slices":
                store.add(summary.summarise(screen.flag(batch.records), summary.JUDGED))
        problems(reading.inputs)
        for rows in ahead(whole_minutes(store), depth=1):
            judge.judge(rows)
    coverage, incidents = judge.coverage, judge.incidents()
    return Result(
        inputs=reading.inputs,
        totals=reading.totals,
        start=None if coverage.first is None else moment(coverage.first),
        end=None if coverage.last is None else moment(coverage.last),
        incidents=screen.explained(incidents) if screen else incidents,
        notices=screen.notices() if screen else [],
        coverage=(screen.gaps() if screen else []) + coverage.gaps(reading.inputs),
    )
