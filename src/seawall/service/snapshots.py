"""The service's state as JSON and blobs of plain data. Loading runs no code and makes only the classes listed."""

import hashlib
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from seawall.detect.baselines import Baseline, Clock
from seawall.detect.bystanders import Vouched
from seawall.detect.cases import Case
from seawall.detect.coverage import Coverage
from seawall.detect.docket import Docket
from seawall.detect.families import OF_FLOWS, OF_REQUESTS
from seawall.detect.judge import Bench, Judge
from seawall.detect.ledger import Ledger
from seawall.detect.memory import Memory
from seawall.detect.network import Learned, Network
from seawall.detect.rules import Family
from seawall.detect.tally import Tally
from seawall.detect.watch import Watch
from seawall.engine import Entry
from seawall.inputs import Input, Totals
from seawall.results import Incident, Notice, Report, Sensor, Series
from seawall.screened import Screened
from seawall.service.following import Mark, Marks
from seawall.service.tracks import Source, Track

# Their attributes are the format: to change one is to raise the version in `state`, with a migration.
_CLASSES = {
    kind.__name__: kind
    for kind in (
        *(Track, Source, Judge, Bench, Docket, Case, Tally, Watch, Memory, Baseline, Clock, Vouched, Ledger),
        *(Network, Learned, Coverage, Entry, Input, Totals, Marks, Mark, Screened),
    )
}
_MODELS: dict[str, type[BaseModel]] = {kind.__name__: kind for kind in (Incident, Notice, Sensor, Series)}
_FAMILIES = {
    f"{kind} {family.name}": family
    for kind, families in (("flows", OF_FLOWS), ("requests", OF_REQUESTS))
    for family in (*families, *filter(None, (each.leftovers for each in families)))
}
_FAMILY_NAMES = {id(family): name for name, family in _FAMILIES.items()}


def encode(value: Any, blobs: dict[str, Any], seen: dict[int, int] | None = None) -> Any:
    """Plain values stand for themselves, and anything else is an object with one key that says what it is."""
    seen = {} if seen is None else seen

    def inner(item: Any) -> Any:
        return encode(item, blobs, seen)

    match value:
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [inner(item) for item in value]
        case tuple():
            return {"tuple": [inner(item) for item in value]}
        case dict():
            return {"dict": [[inner(key), inner(item)] for key, item in value.items()]}
        case np.ndarray():
            return {"array": _blob(blobs, lambda file: np.save(file, value, allow_pickle=False))}
        case pl.DataFrame():
            return {"frame": _blob(blobs, value.write_ipc_stream) if value.width else None}
        case Family():
            return {"family": _FAMILY_NAMES[id(value)]}
        case BaseModel():
            series = inner(value.series) if isinstance(value, Report) else None
            return {"model": [type(value).__name__, value.model_dump(mode="json"), series]}
    if id(value) in seen:
        return {"same": seen[id(value)]}
    seen[id(value)] = len(seen)
    return {
        "object": [
            _CLASSES[type(value).__name__].__name__,
            {name: inner(item) for name, item in vars(value).items()},
        ]
    }


def decode(tree: Any, blobs: Mapping[str, bytes], made: list[Any] | None = None) -> Any:
    made = [] if made is None else made

    def inner(item: Any) -> Any:
        return decode(item, blobs, made)

    match tree:
        case list():
            return [inner(item) for item in tree]
        case {"tuple": items}:
            return tuple(map(inner, items))
        case {"dict": pairs}:
            return {inner(key): inner(item) for key, item in pairs}
        case {"array": name}:
            return np.load(io.BytesIO(blobs[name]), allow_pickle=False)
        case {"frame": name}:
            return pl.read_ipc_stream(blobs[name]) if name else pl.DataFrame()
        case {"family": name}:
            return _FAMILIES[name]
        case {"model": [kind, fields, series]}:
            return _MODELS[kind].model_validate(fields | ({"series": inner(series)} if series else {}))
        case {"same": position}:
            return made[position]
        case {"object": [kind, attributes]}:
            made.append(value := object.__new__(_CLASSES[kind]))
            vars(value).update({name: inner(item) for name, item in attributes.items()})
            return value
    return tree


def _blob(blobs: dict[str, Any], write: Any) -> str:
    """Named by its content, so that what has not changed is not stored again."""
    file = io.BytesIO()
    write(file)
    name = hashlib.sha256(file.getbuffer()).hexdigest()[:32]
    blobs[name] = file.getbuffer()
    return name
