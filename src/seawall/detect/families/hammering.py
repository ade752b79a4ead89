"""In access logs: scans for paths, and floods of requests. A scanner at flood rate is one incident."""

from dataclasses import replace

import polars as pl

from seawall import addresses
from seawall.detect.families import habits, rhythm, sites
from seawall.detect.findings import Facts, Story
from seawall.detect.memory import Memory, beside
from seawall.detect.rules import Family, Limit, Rule, in_window
from seawall.records import MINUTE
from seawall.results import Severity
from seawall.words import count, number, span

_REQUESTS, _FAILED, _ROLE = pl.col("packets"), pl.col("failed"), pl.col("role")
_CLIENT = ("dst", "src")
_TOTAL = pl.col("total")
_HABITS = [
    Rule(
        kind="repeats itself",
        keys=_CLIENT,
        total=Limit(_REQUESTS, 5, "requests"),
        distinct=Limit(pl.col("port"), 0, "paths"),
        also=_TOTAL >= 3 * pl.col("distinct"),
    ),
    # A browser fetches a page's images and scripts too.
    Rule(
        kind="reads no page",
        keys=_CLIENT,
        total=Limit(_REQUESTS, 20, "requests"),
        sums={"assets": _REQUESTS * pl.col("asset")},
        also=pl.col("assets") == 0,
    ),
]


def _select(rows: pl.DataFrame, memory: Memory) -> pl.DataFrame:
    rows = rows.with_columns(
        sent=in_window(_REQUESTS.sum(), *_CLIENT),
        refused=in_window(_FAILED.sum(), *_CLIENT),
        paths=in_window(pl.len(), *_CLIENT),
    )
    sent, refused = pl.col("sent"), pl.col("refused")
    probing = (2 * refused >= sent) | (refused >= 25)
    # Large or slow replies at a calm pace are a drain on the bill, which another family weighs.
    costly = (
        (pl.col("reply_bytes") >= 300_000 * _REQUESTS)
        | (pl.col("busy") >= 1000 * pl.col("ok").clip(1)) & (pl.col("errors") == 0)
    ) & (sent < 60)
    # A client with many different things to ask for, and assets among them, has neither habit.
    plain = rows.filter(
        ~probing, ~costly, (pl.col("paths") < 8) | (sent >= 2 * pl.col("paths")) | ~pl.col("asset")
    )
    bots = habits.newcomers("hammering", rows, plain, memory, _HABITS, 3 * MINUTE, ["packets"])

    lone = (
        (pl.col("paths") == 1)
        & (sent < 5)
        & ~pl.col("asset")
        & (pl.col("referred") == 0)
        & ~probing
        & ~costly
    )
    minutes = memory.windows("lone", rows, ["dst"], _REQUESTS * lone, _REQUESTS * lone)
    context = beside(bots.filter(habits.CONTEXT), ["dst"], minutes, lone="amount", usual_lone="usual")
    # Only where visitors usually do more than that can a swarm of single requests be told from a crowd.
    swarming = context.filter(
        pl.col("lone") >= 10 * pl.col("usual_packets"),
        pl.col("lone") >= 0.8 * pl.col("all_packets"),
        pl.col("usual_lone") <= 0.5 * pl.col("usual_packets"),
    )
    swarm = (
        rows.filter(lone)
        .join(swarming, on=("dst", "window"), how="semi")
        .join(bots.filter(~habits.CONTEXT), on=("dst", "window", "src"), how="anti")
    )
    parts = {"prober": rows.filter(probing), "bot": bots, "swarm": swarm}
    found = pl.concat(
        [part.drop("usual", strict=False).with_columns(role=pl.lit(role)) for role, part in parts.items()],
        how="diagonal",
    )
    usual = context.select("dst", "window", usual="usual_packets")
    return found.with_columns(habits.CONTEXT.fill_null(False)).join(usual, on=("dst", "window"), how="left")


_FLOOD = Limit(
    _REQUESTS * (pl.col("last") >= pl.col("window") - MINUTE), 300, "requests from clients that act like bots"
)
_RULES = [
    Rule(
        kind="path_scan",
        keys=_CLIENT,
        where=_ROLE == "prober",
        distinct=Limit(pl.when(_FAILED > 0).then("port"), 25, "refused paths from one client"),
        horizon=15 * MINUTE,
    ),
    habits.outweighs("http_flood", _FLOOD, "packets", 3, 2, {"where": _ROLE == "bot", "quiet": rhythm.QUIET}),
    Rule(
        kind="http_flood",
        keys=["dst"],
        where=_ROLE == "swarm",
        total=Limit(_REQUESTS, 600, "single requests for no other file"),
        quiet=rhythm.QUIET,
    ),
    # These need no history: the server is failing or refusing under them, or one client is far too fast.
    Rule(
        kind="http_flood",
        keys=["dst"],
        where=pl.col("sent") >= 10,
        total=Limit(_REQUESTS, 1200, "repeated requests, a third of them failing"),
        sums={"bad": pl.col("errors") + _FAILED},
        latest={"usual": pl.col("usual").fill_null(0)},
        also=(3 * pl.col("bad") >= _TOTAL) & (_TOTAL >= 6 * pl.col("usual")),
    ),
    Rule(
        kind="http_flood",
        keys=_CLIENT,
        where=(_ROLE == "bot")
        & ~habits.CONTEXT
        & pl.col("usual").is_null()
        & pl.col("hidden_by").is_null()
        & ~addresses.within(pl.col("src"), addresses.PRIVATE),
        total=Limit(_REQUESTS, 3000, "repeated requests from one client"),
    ),
    # An attacker who changes address, or slows down, is still the same attack.
    Rule(
        kind="path_scan",
        keys=_CLIENT,
        where=~habits.CONTEXT,
        total=Limit(_REQUESTS, 30, "failing requests"),
        sums={"bad": pl.col("errors") + _FAILED},
        also=4 * pl.col("bad") >= _TOTAL,
        opens=False,
    ),
]


def _severity(facts: Facts, kind: str) -> Severity:
    errors, rate = facts.totals["errors"], facts.peak.packets_per_s or 0
    if rate >= 1000 and errors >= 0.25 * facts.totals["packets"]:
        return "critical"
    if errors >= 500 or (kind == "http_flood" and (rate >= 20 or errors >= 50)):
        return "high"
    return "medium" if kind == "http_flood" or errors >= 20 or rate >= 20 else "low"


def _tell(facts: Facts) -> Story:
    totals, target = facts.totals, sites.target(facts)
    scanned = facts.kinds.get("path_scan", {"packets": 0})["packets"] >= 0.3 * totals["packets"]
    refused_paths = facts.sample.filter(_FAILED > 0)["port"].n_unique()
    kind = (
        "path_scan" if "http_flood" not in facts.kinds or (scanned and refused_paths >= 25) else "http_flood"
    )
    if (
        kind == "http_flood"
        and totals["errors"] + totals["failed"] < 0.1 * totals["packets"]
        and (story := rhythm.yo_yo(facts, "packets", "requests", target))
    ):
        return replace(story, outcome=sites.outcome(facts))
    usual = facts.sample["usual"].median()
    pace = f"at up to {number(facts.peak.packets_per_s or 0)} a second"
    pace += f"; the whole site usually gets {number(usual / 60)}" if isinstance(usual, float) else ""
    evidence = [
        f"{facts.senders} sent {count(totals['packets'], 'request')} in {span(facts.seconds)}, {pace}"
    ]
    if kind == "path_scan":
        evidence.append(
            f"they asked for {count(facts.ports, 'path')}, and {totals['failed'] / totals['packets']:.0%} were refused or not found"
        )
        return Story(
            kind,
            _severity(facts, kind),
            evidence,
            sites.outcome(facts, listing=True),
            target=facts.target + "/*",
        )
    evidence.append(
        f"they ask for {count(facts.ports, 'path')} over and over, unlike visitors, who come and go"
    )
    if totals["queries"] >= 0.9 * totals["packets"] and facts.sample["low_query"].n_unique() >= 0.9 * len(
        facts.sample
    ):
        evidence.append("nearly every request has a query of its own, which gets it past a cache")
    return Story(kind, _severity(facts, kind), evidence, sites.outcome(facts), target=target)


HAMMERING = Family(
    name="hammering",
    select=_select,
    rules=_RULES,
    horizon=2 * MINUTE,
    subject="dst",
    quiet=20 * MINUTE,
    tell=_tell,
    summed=sites.SUMMED,
    explains=sites.without_clients,
)
