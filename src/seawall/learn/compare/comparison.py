"""Running every recipe on every split."""

from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack

import polars as pl
from joblib import Parallel, cpu_count, delayed, parallel_config

from seawall.cluster import connected
from seawall.console import progress
from seawall.errors import SeawallError
from seawall.learn.compare.arena import Arena
from seawall.learn.compare.contenders import line_up, variants_of
from seawall.learn.compare.protocols import PROTOCOLS
from seawall.learn.compare.results import FIGURES, Comparison, Run, Variant
from seawall.learn.compare.statistics import summarise, tests_between
from seawall.learn.compare.trial import Trial
from seawall.learn.select.correlation import correlations
from seawall.words import count, some

# Each worker holds its own copy of a split.
_USUAL_WORKERS = 4


def compare(
    arena: Arena,
    recipes: Sequence[str] = ("default",),
    *,
    false_alarms: float | None = None,
    variants: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
) -> Comparison:
    """Train and test `recipes` on the arena's splits, beside boosted trees and the majority class."""
    names = line_up(recipes)
    data, runs = arena.data, range(len(arena.splits))
    forms = {name: variants_of(name, data.X.width) if variants else {} for name in names}
    jobs = [(name, run) for run in runs for name in names]
    jobs = list(
        dict.fromkeys([*jobs, *((form, 0) for changes in forms.values() for form in changes.values())])
    )
    with ExitStack() as stack:
        if cluster:
            workers = sum(stack.enter_context(connected(cluster, None)).nthreads().values())
            # One job would be run here.
            workers = max(workers, 2)
            stack.enter_context(parallel_config("dask"))
        done = dict(zip(jobs, _run_all(arena, jobs, false_alarms, workers), strict=True))
    entries = [summarise(name, [done[name, run] for run in runs]) for name in names]
    for entry in entries:
        entry.variants = [
            Variant(name=form, change=change, run=done[form, 0]) for change, form in forms[entry.name].items()
        ]
    many_classes = data.y.dtype == object
    first = data.take(arena.splits[0].training)
    return Comparison(
        split=arena.protocol,
        runs=len(runs),
        seed=arena.seed,
        rows=data.X.height,
        features=data.X.columns,
        class_rows=_class_rows(data.families if arena.families else data.labels),
        inputs=data.inputs,
        test_inputs=[] if arena.test is data else arena.test.inputs,
        audit=arena.audit,
        results=entries,
        tests=tests_between(entries, [name for name in FIGURES if many_classes or name != "class_accuracy"]),
        notes=[*_notes(arena, [done[names[0], run] for run in runs])],
        correlations=correlations(first.X, first.y),
    )


def _run_all(
    arena: Arena, jobs: list[tuple[str, int]], false_alarms: float | None, workers: int | None
) -> Iterator[Run]:
    side_by_side = min(workers or min(cpu_count(), _USUAL_WORKERS), len(jobs))
    parallel = Parallel(side_by_side, return_as="generator", batch_size=1, max_nbytes=None)
    with progress("Comparing", len(jobs)) as advance:
        try:
            for run in parallel(delayed(Trial.run)(arena.trial(*job), false_alarms) for job in jobs):
                advance(1)
                yield run
        except BrokenProcessPool as error:
            raise SeawallError(
                "a worker was killed, perhaps for want of memory: try fewer --workers, or --sample"
            ) from error


def _class_rows(labels: pl.Series) -> dict[str, int]:
    return dict(labels.value_counts().sort("count", labels.name, descending=[True, False]).rows())


def _notes(arena: Arena, runs: list[Run]) -> Iterator[str]:
    found = arena.audit
    yield from arena.notes
    if found.duplicates:
        yield f"Left out as copies of another, before splitting: {count(found.duplicates, 'row')}."
    if found.conflicts:
        yield f"{found.conflicts:,} rows have the features of another row and a different label."
    if found.overlap:
        share = found.overlap / arena.test.X.height
        yield f"Also among the training rows, and scored all the same: {count(found.overlap, 'test row')} ({share:.1%})."
    if found.give_aways:
        columns = some([f"{name} ({score:.1%})" for name, score in found.give_aways.items()], 12)
        yield f"These columns nearly give the label away by themselves; --drop any that leak: {columns}."
    if any(run.test.auc is None for run in runs):
        yield "A test holds only attacks or only normal rows, so it measures only recall or only false alarms."
    yield PROTOCOLS[arena.protocol].caveat
