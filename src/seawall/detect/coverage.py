"""What an input could not have shown."""

from dataclasses import dataclass

import polars as pl

from seawall.detect.summary import JUDGED, MINUTES
from seawall.inputs import Input
from seawall.records import SECOND
from seawall.words import count, span


@dataclass
class Coverage:
    first: int | None = None
    last: int | None = None
    both_ways: bool = False
    logs: bool = False
    flagless: bool = False
    own_hosts: bool = False
    thinned: bool = False

    def add(self, rows: pl.DataFrame) -> None:
        seen = rows.select(
            first=pl.min("first"),
            last=pl.max("last"),
            both_ways=((pl.col("packets") > 0) & (pl.col("reply_packets") > 0)).any(),
            logs=(pl.col("lane") == MINUTES).any(),
            flagless=(pl.col("tcp") & ~pl.col("flags_seen") & ~pl.col("handshake_seen")).any(),
            own_hosts=(pl.col("src_own") | pl.col("dst_own")).any(),
            thinned=((pl.col("weight") > 1) & (pl.col("lane") != JUDGED)).any(),
        ).row(0, named=True)
        for name, value in seen.items():
            before = getattr(self, name)
            setattr(self, name, value if before is None else (min if name == "first" else max)(before, value))

    def gaps(self, inputs: list[Input]) -> list[str]:
        if self.first is None or self.last is None:
            return ["no traffic was read, so nothing could be found"]
        seconds = (self.last - self.first) / SECOND
        lost = sum(account.skipped.get("lost by AWS", 0) for account in inputs)
        failed = sum(account.error is not None for account in inputs)
        gaps = {
            f"{count(failed, 'input')} could not be read to the end": failed,
            f"AWS lost records in {count(lost, 'interval')} (SKIPDATA); an attack could hide there": lost,
            f"only {span(seconds)} of records: too short to show slow scans or password guessing": seconds
            < 900,
            "one direction only: replies are unknown, so limits are higher and outcomes unknown": not self.both_ways,
            "no TCP flags in these logs: unfinished handshakes are judged by packet size": self.flagless,
            "flow logs do not count requests: an HTTP flood over a few connections would not show": self.logs,
            "none of your own addresses appear, so every attack counts as inbound: name them with --protect": not self.own_hosts,
            "the busiest windows were sampled: counts of sources, hosts and ports are estimates": self.thinned,
            "detection is by shape: an attack that looks like ordinary use, only more of it, would not show": True,
        }
        return [gap for gap, applies in gaps.items() if applies]
