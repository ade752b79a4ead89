"""Floods: handshakes that never finish, replies that nobody asked for, streams that nobody answers."""

import polars as pl

from seawall.detect.floods import shapes, story
from seawall.detect.floods.shapes import KIND, NO_CONNECTION_HAS, VISIBLE
from seawall.detect.ports import REFLECTORS
from seawall.detect.rules import MINUTE_OF_WINDOW, PACKETS, WEIGHT, Family, Limit, Rule, among, key_of
from seawall.detect.summary import LARGEST_REPLY, MINUTES, SECONDS
from seawall.records import HTTP, MINUTE, SECOND

_FLOWS, _REQUESTS = pl.col("flows") * WEIGHT, pl.col("data_packets") * WEIGHT


def _rule(kind: str, limit: Limit, rate: float, where: pl.Expr | None = None, **more: object) -> Rule:
    only = kind == KIND if where is None else (kind == KIND) & where
    return Rule(**{"kind": kind, "keys": ["dst"], "where": only, "total": limit, "rate": rate, **more})  # type: ignore[arg-type]


_SYNS = Limit(PACKETS, 500, "unfinished handshakes")
_UNIFORM = pl.col("bytes") == pl.col("packets") * pl.col("max_size")
# A download, whose requests may be out of sight or in another window.
_DOWNLOAD = pl.col("turned") & (pl.col("src_port") == 443)
_CROSSING = ~(pl.col("src_own") & pl.col("dst_own"))
_RULES = [
    _rule("syn_flood", _SYNS, 50, pl.col("focused"), keys=["dst", "port"]),
    _rule("syn_flood", _SYNS, 50, ~pl.col("focused")),
    _rule(
        "amplification",
        Limit(PACKETS, 100, "unasked replies"),
        10,
        distinct=Limit(pl.col("src"), 10, "senders"),
        sums={"bytes": pl.col("bytes") * WEIGHT},
        also=(pl.col("total") >= 500) & (pl.col("rate") >= 50) | (pl.col("bytes") >= 800 * pl.col("total")),
    ),
    _rule(
        "amplification",
        Limit(PACKETS, 1000, "unasked replies"),
        100,
        pl.col("src_port").is_in(list(REFLECTORS)),
    ),
    _rule("udp_flood", Limit(_FLOWS, 1000, "unanswered UDP flows"), 100),
    _rule(
        "udp_flood",
        Limit(PACKETS, 2000, "unanswered UDP packets"),
        500,
        ~_DOWNLOAD
        & (VISIBLE & _CROSSING | _UNIFORM & (pl.col("max_size") < 1200) | (pl.col("port") <= 443) & VISIBLE),
    ),
    _rule(
        "udp_flood",
        Limit(PACKETS, 10_000, "unanswered UDP packets"),
        10_000,
        ~_DOWNLOAD & (VISIBLE | _UNIFORM),
    ),
    _rule("icmp_flood", Limit(PACKETS, 500, "ICMP packets"), 100),
    _rule("tcp_flood", Limit(_FLOWS, 1000, "TCP flows without a handshake"), 100),
    _rule(
        "tcp_flood",
        Limit(PACKETS, 2000, "TCP packets outside any connection"),
        500,
        NO_CONNECTION_HAS,
    ),
    Rule(
        kind="http_flood",
        keys=["dst", "port"],
        where=pl.col("asking"),
        total=Limit(_REQUESTS, 600, "near-identical requests"),
        rate=60,
        sums={"plain": _REQUESTS * (pl.col("service") == HTTP), "slices": pl.col("records") * WEIGHT},
        # One or two encrypted connections full of small packets are a call, a game or a tunnel.
        also=(pl.col("plain") >= pl.col("total") / 2) | (pl.col("slices") >= 40),
    ),
    Rule(
        kind="http_flood",
        keys=["dst", "port"],
        where=pl.col("connecting"),
        total=Limit(_FLOWS, 1000, "connections that were answered alike"),
        rate=100,
        sums={
            "replies": pl.col("reply_bytes") * WEIGHT,
            "squares": (pl.col("reply_squares") * WEIGHT / LARGEST_REPLY).round(),
        },
        also=pl.col("replies").is_between(1, LARGEST_REPLY / 2 * pl.col("total"))
        & (pl.col("squares") * LARGEST_REPLY * pl.col("total") <= 1.1 * pl.col("replies") ** 2),
    ),
]


def _explains(claimed: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The flood's own rows, and whatever its victim sends in answer to nobody real."""
    host = key_of((MINUTE_OF_WINDOW, "dst", "protocol"))
    service = key_of((MINUTE_OF_WINDOW, "dst", "protocol", "port"))
    sprayed = claimed.filter(pl.col("port").n_unique().over(host) >= 50)
    from_victim = among(key_of((MINUTE_OF_WINDOW, "src")), claimed, key_of((MINUTE_OF_WINDOW, "dst")))
    flooded = among(service, claimed) | among(host, sprayed) | from_victim & (pl.col("half_open") == 0)
    requests = among(key_of((service, "src")), claimed.filter(KIND == "http_flood"))
    return rows.filter(~requests, ~flooded | pl.col("answered") & (pl.col("flagged") == 0))


FLOODS = Family(
    name="flood",
    lanes=(SECONDS, MINUTES),
    select=shapes.suspects,
    rules=_RULES,
    horizon=10 * SECOND,
    subject="dst",
    quiet=15 * MINUTE,
    tell=story.tell,
    explains=_explains,
)
