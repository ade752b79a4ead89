"""A scan: sources read into the engine, and what it finds priced."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from seawall import addresses
from seawall.console import progress
from seawall.detect.findings import BILLED, Usage
from seawall.detect.judge import Judge
from seawall.detect.summaries import conversations, visits
from seawall.detect.summaries.store import Store
from seawall.detect.summaries.visits import VisitStore
from seawall.detect.summaries.windows import whole_minutes
from seawall.records import SECOND, kind_of
from seawall.respond import prices as price_lists
from seawall.respond.cost import Biller
from seawall.results import SEVERITIES, Host, Incident, Notice, Result, Sensor, Spender, Spending, moment
from seawall.settings import Settings, load
from seawall.sources import Options, Reading, Source, problems
from seawall.threads import ahead

if TYPE_CHECKING:
    from seawall.learn import Model
    from seawall.screening import Screen

_DEAREST = 5


def scan(
    source: Source,
    *,
    model: "Model | str | os.PathLike[str] | None" = None,
    protect: Iterable[str] | str = (),
    prices: str | os.PathLike[str] | None = None,
    settings: Settings | str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Find and price the attacks in files, folders, globs, buckets, `-`, or a frame of records.

    `protect` names your own address ranges, and `prices` a provider or a file. Both, and the options of
    `seawall.read`, overrule `settings`.
    """
    if not isinstance(settings, Settings):
        settings = Settings() if settings is None else load(Path(settings))
    biller = Biller(price_lists.load(os.fspath(prices or settings.prices)), settings.deployment)
    own = addresses.networks([protect] if isinstance(protect, str) else protect) or settings.protect
    sensors: dict[int, Sensor] = {}
    judge = Judge(own, settings.expected, sensors)
    screen = None
    if model is not None:
        from seawall.screening import Screen

        screen = Screen(model)
    options = {
        "proxies": list(map(str, settings.proxies)),
        "timezone": settings.timezone,
        "log_format": settings.log_format,
        **options,
    }
    reading = Reading(source, Options(cuts=("slices", "whole") if screen else ("slices",), **options))
    with Store() as flows, VisitStore() as requests:
        for batch in reading:
            if kind_of(batch.records) == "requests":
                requests.add(visits.summarise(batch.records))
                continue
            _note_sensors(batch.records, sensors)
            if batch.cut != "whole":
                flows.add(
                    conversations.summarise(
                        batch.records, conversations.SECONDS if batch.cut else conversations.MINUTES
                    )
                )
            if screen and batch.cut != "slices":
                flows.add(conversations.summarise(screen.flag(batch.records), conversations.JUDGED))
        problems(reading.inputs)
        with progress("Judging"):
            for rows in ahead(whole_minutes(flows), depth=1):
                judge.judge_flows(rows)
            for rows in ahead(requests.whole_minutes(), depth=1):
                judge.judge_requests(rows)
    return _result(reading, judge, biller, screen)


def _note_sensors(flows: pl.DataFrame, sensors: dict[int, Sensor]) -> None:
    if "sensor" not in flows:
        return
    named = flows.select(
        "sensor", resource=pl.col("resource") if "resource" in flows else pl.lit(None, pl.String)
    )
    firsts = named.filter(
        (pl.col("sensor").hash() + pl.col("resource").hash(1)).is_first_distinct(),
        pl.col("sensor").is_not_null(),
    )
    for name, resource, number in firsts.with_columns(number=conversations.SENSOR_NUMBER).iter_rows():
        # The fuller description wins, whichever came first.
        known = sensors[number].resource if number in sensors else None
        sensors[number] = Sensor(
            name=name, resource=max(resource or "", known or "", key=lambda text: (len(text), text)) or None
        )


def _result(reading: Reading, judge: Judge, biller: Biller, screen: "Screen | None") -> Result:
    findings, coverage = judge.findings(), judge.coverage
    for finding in findings:
        biller.price(finding)
    reports = sorted((finding.report for finding in findings), key=lambda report: (report.start, report.id))
    incidents = sorted(
        (it for it in reports if isinstance(it, Incident)), key=lambda it: -SEVERITIES.index(it.severity)
    )
    notices = [report for report in reports if isinstance(report, Notice)]
    culprits = dict.fromkeys(incident.own_host for incident in incidents if incident.own_host)
    minutes = max(bench.memory.clock.minutes for bench in (judge.flows, judge.requests))
    return Result(
        inputs=reading.inputs,
        totals=reading.totals,
        start=None if coverage.first is None else moment(coverage.first),
        end=None if coverage.last is None else moment(coverage.last),
        incidents=screen.explained(incidents) if screen else incidents,
        notices=notices + (screen.notices() if screen else []),
        hosts=[
            Host(
                address=host,
                incidents=[it.id for it in incidents if it.own_host == host],
                notices=[it.id for it in notices if it.own_host == host],
            )
            for host in culprits
        ],
        spending=_spending(judge, biller),
        coverage=(screen.gaps() if screen else []) + coverage.gaps(reading.inputs, minutes),
        traffic=judge.flows.ledger.series() + judge.requests.ledger.series(),
    )


def _spending(judge: Judge, biller: Biller) -> Spending:
    ledgers = (judge.flows.ledger, judge.requests.ledger)
    seconds = ((judge.coverage.last or 0) - (judge.coverage.first or 0)) / SECOND
    whole = Usage(seconds, **{name: sum(ledger.totals[name] for ledger in ledgers) for name in BILLED})
    at_cdn = whole.cdn_egress / max(whole.egress, 1)

    def dearest(role: str) -> list[Spender]:
        shares = (share for ledger in ledgers for share in ledger.dearest(role, _DEAREST))
        spenders = [
            Spender(
                name=name,
                usd=biller.cost(
                    replace(Usage(seconds), egress=egress, cdn_egress=egress * at_cdn, nat=nat)
                ).usd,
            )
            for name, egress, nat in shares
        ]
        return sorted(spenders, key=lambda spender: -spender.usd)[:_DEAREST]

    return Spending(cost=biller.cost(whole), who=dearest("who"), what=dearest("what"))
