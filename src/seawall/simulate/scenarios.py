"""Scenarios: attacks placed on the ordinary day, with the truth about them."""

import numpy as np
import polars as pl

from seawall import addresses
from seawall.errors import SeawallError
from seawall.records import TIME
from seawall.simulate.attacks import ATTACKS
from seawall.simulate.connections import with_bytes
from seawall.simulate.network import MORNING, Period, ordinary

BENIGN = "Benign"
# The minutes that each scenario lasts, and the minute at which each of its attacks begins.
SCENARIOS: dict[str, tuple[int, dict[str, int]]] = {
    "bad-day": (
        60,
        {"port_scan": 5, "brute_force": 12, "amplification": 25, "syn_flood": 38, "udp_flood": 50},
    ),
    "quiet": (60, {}),
    **{kind: (20, {kind: 8}) for kind in ATTACKS},
}


def traffic(scenario: str, seed: int) -> pl.DataFrame:
    """The scenario's connections in order of their start, each with its `label`."""
    name = scenario if scenario in SCENARIOS else scenario.replace("-", "_")
    if name not in SCENARIOS:
        raise SeawallError(f"unknown scenario {scenario!r}; choose from {', '.join(SCENARIOS)}")
    minutes, plan = SCENARIOS[name]
    rng = np.random.default_rng(seed)
    parts = {BENIGN: ordinary(Period(rng, MORNING, 60 * minutes))}
    for kind, minute in plan.items():
        attack, seconds = ATTACKS[kind]
        parts[kind] = attack(Period(rng, MORNING + 60 * minute + rng.uniform(0, 60), seconds))
    table = pl.concat(part.with_columns(label=pl.lit(label)) for label, part in parts.items())
    return with_bytes(table).sort("start", maintain_order=True)


def truth(table: pl.DataFrame) -> pl.DataFrame:
    """A row for each attack. `src` is empty where it has many sources."""
    attacks = table.filter(pl.col("label") != BENIGN).group_by("label", maintain_order=True)
    spans = attacks.agg(
        pl.min("start").cast(TIME),
        pl.max("end").cast(TIME),
        src=pl.when(pl.col("src").n_unique() == 1).then(pl.first("src")),
        low=pl.min("dst"),
        high=pl.max("dst"),
    )
    sources = [src and addresses.text(src) for src in spans["src"]]
    targets = [addresses.covering(low, high) for low, high in spans.select("low", "high").iter_rows()]
    return spans.select(
        "start",
        "end",
        src=pl.Series(sources, dtype=pl.String),
        dst=pl.Series(targets, dtype=pl.String),
        label="label",
    )
