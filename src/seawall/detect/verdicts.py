"""A trained model as one more detector. Its verdicts arrive as the `flagged` count of each row."""

from datetime import timedelta

import polars as pl

from seawall.detect.cases import Facts, Story
from seawall.detect.rules import Family, Limit, Rule
from seawall.detect.summary import JUDGED
from seawall.records import MINUTE
from seawall.results import Incident
from seawall.words import count, protocol, some, span

LEAST_FLAGGED = 3
_SLACK = timedelta(minutes=5)
_FLAGGED = pl.col("flagged")


def _select(rows: pl.DataFrame) -> pl.DataFrame:
    # Every model flags some ordinary flows. In a busy conversation they stay a minority.
    return rows.filter(_FLAGGED > 0, pl.max_horizontal("flows", "reply_flows") <= 2 * _FLAGGED)


def without_repeats(incidents: list[Incident]) -> list[Incident]:
    """A model can flag an attack's first flows before its shape shows. The two are then one incident."""
    shapes: dict[str, list[Incident]] = {}
    for incident in incidents:
        if incident.kind != "model":
            shapes.setdefault(incident.target, []).append(incident)

    def repeats(it: Incident) -> bool:
        return any(
            shape.start - _SLACK <= it.start and it.end <= shape.end + _SLACK
            for shape in shapes.get(it.target, ())
        )

    return [it for it in incidents if it.kind != "model" or not repeats(it)]


def _tell(facts: Facts) -> Story:
    ports = facts.leading("port", ~pl.col("icmp"))
    over = some([protocol(number) for number in facts.leading("protocol")]) + (
        f" port {some(ports)}" if ports else ""
    )
    evidence = [
        f"the model flagged {count(facts.totals['flagged'], 'flow')} from {facts.senders} to {facts.target}"
        f" ({over}) in {span(facts.seconds)}"
    ]
    replies = facts.totals["reply_packets"]
    return Story(
        "model",
        "medium",
        evidence,
        [f"{facts.target} sent {count(replies, 'packet')} back"] if replies else [],
    )


VERDICTS = Family(
    name="model",
    lanes=(JUDGED,),
    select=_select,
    rules=[Rule(kind="model", keys=["dst"], total=Limit(_FLAGGED, LEAST_FLAGGED, "flagged flows"))],
    horizon=60 * MINUTE,
    subject="dst",
    quiet=24 * 60 * MINUTE,
    tell=_tell,
)
