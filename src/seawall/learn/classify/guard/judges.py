"""The three opinions that the guard weighs. They miss different attacks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seawall.learn.classify.guard.levels import Levels
from seawall.learn.classify.guard.neighbourhoods import Neighbourhoods
from seawall.learn.classify.guard.trees import Trees
from seawall.learn.splits import draw_seed

Judge = Trees | Neighbourhoods
Sides = NDArray[np.bool_]
Settings = dict[str, Any]
_SWAPPED = 0.2
_FORGERIES = (2000, 50_000)
_MOST_FOILS = 60_000


def _known(levels: Levels, attack: Sides, boosting: Settings, random: np.random.Generator) -> Trees:
    """Trees that tell the attacks at hand from ordinary rows."""
    # Few columns to a split, so that it learns every sign of an attack and not only the clearest.
    settings: Settings = {"max_leaf_nodes": 63, "min_samples_leaf": 5, "max_features": 0.3}
    return Trees.grow(levels, attack, random_state=draw_seed(random), **boosting, **settings)


def _wary(levels: Levels, attack: Sides, boosting: Settings, random: np.random.Generator) -> Trees:
    """Trees that also learn to refuse forged rows, and so learn how an ordinary row's cells go together."""
    ordinary, attacks = (_some(levels[:, side], _MOST_FOILS, random) for side in (~attack, attack))
    rows = np.hstack([ordinary, attacks, _forged(ordinary, random)])
    refused = np.arange(rows.shape[1]) >= ordinary.shape[1]
    settings: Settings = {"learning_rate": 0.2, "min_samples_leaf": 10, "max_features": 0.3}
    return Trees.grow(rows, refused, random_state=draw_seed(random), **boosting, **settings)


def _remote(levels: Levels, attack: Sides, boosting: Settings, random: np.random.Generator) -> Neighbourhoods:
    return Neighbourhoods.fit(levels[:, ~attack], random)


def _some(levels: Levels, most: int, random: np.random.Generator) -> Levels:
    return levels[:, random.permutation(levels.shape[1])[:most]]


def _forged(ordinary: Levels, random: np.random.Generator) -> Levels:
    """Ordinary rows with some of their cells taken from other ordinary rows."""
    size = int(np.clip(ordinary.shape[1], *_FORGERIES))
    forged = ordinary[:, random.integers(ordinary.shape[1], size=size)]
    for cells, pool in zip(forged, ordinary, strict=True):
        swapped = random.random(size) < _SWAPPED
        cells[swapped] = random.choice(pool, swapped.sum())
    return forged


def panel(attacks_known: bool) -> list[Callable[[Levels, Sides, Settings, np.random.Generator], Judge]]:
    """How to train each judge."""
    return [_known, _wary, _remote] if attacks_known else [_wary, _remote]
