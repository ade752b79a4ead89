"""The service's state as JSON and blobs of plain data. Loading runs no code and makes only the classes listed."""

import hashlib
import io
from collections.abc import Callable, Collection, Mapping
from typing import IO, Any

import numpy as np
import polars as pl
from isal import isal_zlib
from numpy.typing import NDArray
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
from seawall.engine.judging import Entry
from seawall.engine.screened import Screened
from seawall.inputs import Input, Totals
from seawall.results import Incident, Notice, Report, Sensor, Series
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


_PART_BYTES = 2**23


class Blobs:
    """The blobs of one snapshot, named by their content, so that what has not changed is not stored again."""

    def __init__(self, stored: Collection[str] = ()) -> None:
        self.names: set[str] = set()
        self.new: dict[str, bytes] = {}
        """Those that are not `stored`, compressed."""
        self._stored = stored

    def add(self, write: Callable[[IO[bytes]], object]) -> str:
        file = io.BytesIO()
        write(file)
        name = hashlib.sha256(file.getbuffer()).hexdigest()[:32]
        if name not in self.names and name not in self._stored:
            self.new[name] = isal_zlib.compress(file.getbuffer(), 1)
        self.names.add(name)
        return name


def encode(value: Any, blobs: Blobs, seen: dict[int, int] | None = None) -> Any:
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
        case np.ndarray() | pl.DataFrame():
            # Writing makes several copies of a table, so a large one goes in parts.
            size = value.nbytes if isinstance(value, np.ndarray) else int(value.estimated_size())
            rows = -(-len(value) // (size // _PART_BYTES + 1))
            if rows == len(value):
                return _table(value, blobs)
            return {"parts": [_table(value[at : at + rows], blobs) for at in range(0, len(value), rows)]}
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
            return np.load(io.BytesIO(isal_zlib.decompress(blobs[name])), allow_pickle=False)
        case {"frame": name}:
            return pl.read_ipc_stream(isal_zlib.decompress(blobs[name])) if name else pl.DataFrame()
        case {"parts": parts}:
            tables = [inner(part) for part in parts]
            return np.concatenate(tables) if isinstance(tables[0], np.ndarray) else pl.concat(tables)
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


def _table(value: NDArray[Any] | pl.DataFrame, blobs: Blobs) -> dict[str, str | None]:
    if isinstance(value, np.ndarray):
        return {"array": blobs.add(lambda file: np.save(file, value, allow_pickle=False))}
    return {"frame": blobs.add(value.write_ipc_stream) if value.width else None}
