"""The simulated network, and its ordinary day."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from seawall.addresses import number
from seawall.simulate.connections import datagrams, openings, sessions

# 2026-09-01T06:00:00Z
MORNING = 1_788_242_400
WEB, API, BASTION, DATABASE, RESOLVER, WORKER = (
    number(f"10.0.{place}") for place in ("1.10", "1.11", "1.20", "2.10", "2.53", "3.17")
)
# Outsiders come from ranges that are reserved, so that no real host is ever named.
_VISITORS, _STRANGERS = number("198.18.0.0"), number("240.0.0.0")


@dataclass
class Period:
    """A stretch of time, in seconds since 1970, and the dice for what happens in it."""

    rng: np.random.Generator
    start: float
    seconds: float

    def times(self, per_second: float) -> NDArray[np.float64]:
        return self.start + np.sort(
            self.rng.uniform(0, self.seconds, max(1, round(per_second * self.seconds)))
        )

    def ports(self, like: Any) -> NDArray[np.int64]:
        return self.rng.integers(32768, 61000, len(like))

    def sizes(self, like: Any, median: float, spread: float) -> NDArray[np.int64]:
        return np.ceil(self.rng.lognormal(np.log(median), spread, len(like))).astype(np.int64)

    def visitors(self, like: Any, pool: int = 2**17) -> NDArray[np.int64]:
        return _VISITORS + self.rng.choice(2**17, pool, replace=False)[self.rng.integers(0, pool, len(like))]

    def strangers(self, like: Any, pool: int | None = None) -> NDArray[np.int64]:
        hosts = _STRANGERS + self.rng.integers(0, 2**27, pool or len(like))
        return hosts[self.rng.integers(0, pool, len(like))] if pool else hosts


def ordinary(period: Period) -> pl.DataFrame:
    rng, parts = period.rng, []
    ends: tuple[Any, ...]
    for server, rate in ((WEB, 2.0), (API, 0.7)):
        at = period.times(rate)
        ends = (
            at,
            rng.lognormal(0.5, 1, len(at)).clip(0.1, 90),
            period.visitors(at, 3000),
            server,
            period.ports(at),
            443,
        )
        sent, received = period.sizes(at, 1500, 0.6), 3000 + period.sizes(at, 9000, 1.2)
        parts.append(
            sessions(*ends, sent=sent, received=received, turns=rng.integers(2, 6, len(at)), service="tls")
        )
    at = period.times(0.5)
    ends = (at, rng.uniform(0.02, 2, len(at)), API, DATABASE, period.ports(at), 5432)
    parts.append(
        sessions(*ends, sent=period.sizes(at, 600, 0.7), received=500 + period.sizes(at, 3000, 1.2), turns=4)
    )
    at = period.times(0.5)
    ends = (at, 0.002, rng.choice([WEB, API, WORKER], len(at)), RESOLVER, period.ports(at), 53)
    parts.append(
        datagrams(*ends, size=period.sizes(at, 40, 0.2), reply_size=period.sizes(at, 110, 0.4), replies=1)
    )
    at = period.times(0.1)
    ends = (at, rng.uniform(0.2, 8, len(at)), WORKER, period.visitors(at, 6), period.ports(at), 443)
    parts.append(
        sessions(
            *ends, sent=period.sizes(at, 4000, 1), received=period.sizes(at, 8000, 1), turns=3, service="tls"
        )
    )
    at = period.times(1 / 900)
    ends = (at, rng.uniform(30, 600, len(at)), period.visitors(at, 2), BASTION, period.ports(at), 22)
    parts.append(
        sessions(
            *ends,
            sent=period.sizes(at, 9000, 1),
            received=period.sizes(at, 60_000, 1),
            turns=80,
            service="ssh",
        )
    )
    # The stray probes that every public address gets.
    at = period.times(0.1)
    ends = (at, 0, period.strangers(at, 400), rng.choice([WEB, API, BASTION], len(at)), period.ports(at))
    parts.append(
        openings(*ends, rng.choice([23, 445, 1433, 3389, 5900, 8080], len(at)), shape="silent", blocked=True)
    )
    return pl.concat(parts)
