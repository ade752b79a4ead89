"""One simulated attack of each kind. Sizes vary with the seed."""

from collections.abc import Callable

import numpy as np
import polars as pl

from seawall.addresses import number
from seawall.records import ICMP
from seawall.simulate.connections import datagrams, openings, sessions
from seawall.simulate.network import API, BASTION, WEB, WORKER, Period


def syn_flood(period: Period) -> pl.DataFrame:
    at = period.times(period.rng.uniform(300, 600))
    return openings(
        at,
        0.001,
        period.strangers(at),
        WEB,
        period.rng.integers(1024, 65536, len(at)),
        443,
        shape="half_open",
    )


def tcp_flood(period: Period) -> pl.DataFrame:
    at = period.times(period.rng.uniform(300, 600))
    return openings(at, 0, period.strangers(at), WEB, period.ports(at), 443, shape="ack")


def udp_flood(period: Period) -> pl.DataFrame:
    """Sent by one of the network's own hosts."""
    at = period.start + period.rng.uniform(0, 1, 8)
    packets = round(period.rng.uniform(150, 300) * period.seconds)
    ends = (at, period.seconds - 1, WORKER, number("203.0.113.80"), period.ports(at), 27015)
    return datagrams(*ends, size=int(period.rng.integers(500, 1400)), packets=packets)


def icmp_flood(period: Period) -> pl.DataFrame:
    at = period.times(period.rng.uniform(300, 600))
    return datagrams(at, 0, period.strangers(at), API, 0, 0, size=56, protocol=ICMP)


def amplification(period: Period) -> pl.DataFrame:
    rng = period.rng
    at = period.start + rng.uniform(0, 1, rng.integers(300, 900))
    port, size = ((123, 440), (53, 1400), (1900, 320), (11211, 1400))[rng.integers(4)]
    packets = (rng.uniform(1, 4, len(at)) * period.seconds).astype(int)
    ends = (at, period.seconds - 1, period.strangers(at), API, port, int(rng.integers(20_000, 60_000)))
    return datagrams(*ends, size=size, packets=packets)


def http_flood(period: Period) -> pl.DataFrame:
    at = period.times(period.rng.uniform(150, 300))
    ends = (at, 0.05, period.strangers(at, 25), WEB, period.ports(at), 80)
    return sessions(
        *ends, sent=period.sizes(at, 350, 0.05), received=int(period.rng.integers(800, 4000)), service="http"
    )


def slow_http(period: Period) -> pl.DataFrame:
    at = period.start + period.rng.uniform(0, 5, period.rng.integers(200, 600))
    lines = round(period.seconds / 12)
    ends = (at, period.seconds - 5, period.strangers(at, 2), WEB, 30_000 + np.arange(len(at)), 80)
    return sessions(*ends, sent=24 * lines, received=0, turns=lines, service="http")


def port_scan(period: Period) -> pl.DataFrame:
    at = period.times(period.rng.uniform(500, 3000) / period.seconds)
    ports, scanner = period.rng.permutation(len(at)) + 1, period.strangers(at, 1)
    probes = openings(at, 0, scanner, BASTION, 54_321, ports, shape="silent", blocked=True)
    answered = openings(at, 0.001, scanner, BASTION, 54_321, ports, shape="half_open")
    return pl.concat([probes.filter(pl.col("dst_port") != 22), answered.filter(pl.col("dst_port") == 22)])


def host_sweep(period: Period) -> pl.DataFrame:
    """From a host inside, looking for file shares."""
    at = period.times(254 / period.seconds)
    hosts = number("10.0.4.1") + period.rng.permutation(len(at))
    return openings(at, 1, WORKER, hosts, period.ports(at), 445, shape="silent", packets=2)


def brute_force(period: Period) -> pl.DataFrame:
    at = period.times(period.rng.uniform(0.3, 1))
    ends = (at, period.rng.uniform(2, 5, len(at)), period.strangers(at, 1), BASTION, period.ports(at), 22)
    return sessions(
        *ends,
        sent=period.sizes(at, 1700, 0.02),
        received=period.sizes(at, 2100, 0.01),
        turns=7,
        service="ssh",
    )


# Each attack, and for how many seconds it runs.
ATTACKS: dict[str, tuple[Callable[[Period], pl.DataFrame], int]] = {
    attack.__name__: (attack, seconds)
    for attack, seconds in (
        (syn_flood, 120),
        (tcp_flood, 120),
        (udp_flood, 120),
        (icmp_flood, 120),
        (amplification, 180),
        (http_flood, 120),
        (slow_http, 360),
        (port_scan, 120),
        (host_sweep, 90),
        (brute_force, 480),
    )
}
