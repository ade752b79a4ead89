"""Simulation on real ground: following a real load curve, or adding events to a user's own log."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from seawall import addresses
from seawall.errors import SeawallError
from seawall.files import open_input
from seawall.records import SECOND
from seawall.simulate import network, scenarios
from seawall.simulate.period import MORNING, Period, Times
from seawall.sources import times


def curve(path: Path, since: str | None = None) -> Callable[[Times], Times]:
    """The load beside its median, from a CSV file whose first column is a time and whose last is a count."""
    try:
        with open_input(path) as stream:
            table = pl.read_csv(stream.read(2**30), infer_schema=False)
        moments = times.parse(table[:, 0]).cast(pl.Int64) / SECOND
        points = (
            pl.DataFrame({"time": moments, "count": table[:, -1].cast(pl.Float64, strict=False)})
            .drop_nulls()
            .sort("time")
        )
    except (SeawallError, pl.exceptions.PolarsError) as error:
        raise SeawallError(f"{path}: {error}") from error
    points = points.filter(pl.col("time") >= (times.instant(since) or 0) / SECOND)
    seconds, counts = points["time"].to_numpy(), points["count"].to_numpy()
    if not (counts > 0).any():
        raise SeawallError(f"{path}: it has no rows with a time first and a count last")
    return lambda at: np.interp(at - MORNING, seconds - seconds[0], counts) / np.median(counts[counts > 0])


def events_for(records: pl.DataFrame, scenario: str, seed: int, size: float | None) -> pl.DataFrame:
    """A scenario's events, aimed at the busiest server of real records and ending as those do."""
    logged = "client" in records
    world = scenarios.WEBSITE if logged else scenarios.NETWORK
    timed, minutes = scenarios.plan(world, scenario)
    if not timed or records.is_empty():
        raise SeawallError("there is nothing to mix: the scenario has no events, or the log no records")
    moments = records["time" if logged else "end"].cast(pl.Int64) / SECOND
    first, last = float(np.min(moments.to_numpy())), float(np.max(moments.to_numpy()))
    start = max(last - 60 * minutes, first - 60 * timed[0][1])
    table = scenarios.in_order(
        scenarios.events(world, timed, Period(np.random.default_rng(seed), start, 60 * minutes), size)
    )
    if logged:
        return table.with_columns(host=pl.lit(records["host"].mode().min(), pl.String))
    ends = (
        addresses.parse(pl.concat([records["src"], records["dst"]]))
        .to_frame("host")
        .filter(addresses.is_ipv4(pl.col("host")))
    )
    if ends.is_empty():
        raise SeawallError("the log has no IPv4 host to aim at")
    private = ends.filter(addresses.within(pl.col("host"), addresses.PRIVATE))
    busiest = (private if len(private) else ends)["host"].mode().min()
    ours = [network.WEB, network.API, network.BASTION, network.WORKER, network.DATABASE]
    return table.with_columns(
        pl.col("src", "dst").replace(ours, pl.Series([busiest] * len(ours), dtype=pl.UInt128))
    )
