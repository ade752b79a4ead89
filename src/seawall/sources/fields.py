"""Conversions that several formats share."""

import polars as pl

from seawall.records import ICMP, ICMPV6, SCTP, SECOND, TCP, UDP

_PROTOCOLS = {
    **{
        "icmp": ICMP,
        "igmp": 2,
        "ipip": 4,
        "tcp": TCP,
        "udp": UDP,
        "ipv6": 41,
        "gre": 47,
        "esp": 50,
        "ah": 51,
    },
    **{
        "icmp6": ICMPV6,
        "icmpv6": ICMPV6,
        "ipv6-icmp": ICMPV6,
        "ospf": 89,
        "pim": 103,
        "vrrp": 112,
        "sctp": SCTP,
    },
}


def protocol(name: str) -> pl.Expr:
    """The IP protocol number, from a name or a number."""
    named = pl.col(name).str.to_lowercase().replace_strict(_PROTOCOLS, default=None, return_dtype=pl.Float64)
    return pl.coalesce(named, pl.col(name).cast(pl.Float64, strict=False))


def after(start: str, seconds: pl.Expr) -> pl.Expr:
    microseconds = (seconds.fill_nan(None).fill_null(0).clip(0, 1e10) * SECOND).round()
    return pl.col(start) + microseconds.cast(pl.Int64).cast(pl.Duration("us"))


def flags(letters: pl.Expr, bits: dict[str, int]) -> pl.Expr:
    """TCP flags from text in which each flag has a letter."""
    found = (letters.str.contains(letter, literal=True).cast(pl.UInt8) * bit for letter, bit in bits.items())
    return pl.reduce(lambda left, right: left | right, list(found))
