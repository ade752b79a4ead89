"""A scan's result for a person at a terminal."""

import shutil
import sys
import textwrap
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from seawall.console import printable
from seawall.inputs import Input, Totals
from seawall.words import KINDS, count, size, some, span

if TYPE_CHECKING:
    from seawall.results import Incident, Result

_COLOURS = {"critical": "magenta", "high": "red", "medium": "yellow", "low": "cyan"}
_IN_FULL, _IN_BRIEF = 10, 40


def show_result(result: "Result") -> None:
    period = f", {_period(result.start, result.end)}" if result.start and result.end else ""
    _show_reading(result.inputs, result.totals, period)
    severities = Counter(incident.severity for incident in result.incidents)
    tally = ", ".join(f"{number} {severity}" for severity, number in severities.items())
    typer.secho(
        f"\n{count(severities.total(), 'incident')}: {tally}" if tally else "\nNo attacks found.", bold=True
    )
    for incident in result.incidents[:_IN_FULL]:
        typer.echo()
        _show_incident(incident)
    if rest := result.incidents[_IN_FULL:]:
        typer.echo()
        for incident in rest[:_IN_BRIEF]:
            typer.echo(f"{_headline(incident)} from {_senders(incident, 1)}, {incident.start:%Y-%m-%d %H:%M}")
        more = f"and {len(rest) - _IN_BRIEF:,} more; " if len(rest) > _IN_BRIEF else ""
        typer.echo(f"{more}--json has the evidence for all")
    if result.notices:
        typer.secho("\nUnusual, but judged harmless", bold=True)
        for notice in result.notices[:_IN_FULL]:
            _line(
                "  - ", f"{notice.target}, {_period(notice.start, notice.end)}: {'; '.join(notice.evidence)}"
            )
    typer.secho("\nWhat this input could not show", bold=True)
    for gap in result.coverage:
        _line("  - ", gap)


def show_flows(inputs: list[Input], totals: Totals, written: int, path: Path | None) -> None:
    _show_reading(inputs, totals)
    if path:
        _line("", f"Wrote {count(written, 'record')} to {path}")


def _show_reading(inputs: list[Input], totals: Totals, period: str = "") -> None:
    used = [account for account in inputs if account.format]
    what = used[0].path if len(used) == 1 else count(len(used), "file")
    formats = some(sorted({str(account.format) for account in used}), 5)
    counts = {"flow": totals.flows, "packet": totals.packets, "request": totals.requests}
    amounts = ", ".join(
        [*(count(number, noun) for noun, number in counts.items() if number), size(totals.bytes)]
    )
    _line("", f"Read {what} ({formats}): {amounts}{period}")
    skipped = sum((Counter(account.skipped) for account in inputs), Counter[str]())
    if skipped:
        reasons = ", ".join(
            f"{number:,} {reason}{_first(inputs, reason)}" for reason, number in skipped.most_common()
        )
        _line(
            "",
            f"Skipped {skipped.total():,} of {count(sum(account.read for account in inputs), 'row')}: {reasons}",
        )
    if unread := [account.path for account in inputs if not account.format]:
        _line("", f"Skipped {count(len(unread), 'file')} with no readable traffic: {some(unread)}")
    for note in [f"{account.path}: {note}" for account in used for note in account.notes][:_IN_FULL]:
        _line("", note)


def _first(inputs: list[Input], reason: str) -> str:
    """Where to look, for a reason that is a fault."""
    for account in inputs:
        if reason in account.first_skipped and reason in account.faults:
            file = f" of {account.path}" if len(inputs) > 1 else ""
            return f" (first at row {account.first_skipped[reason]:,}{file})"
    return ""


def _show_incident(incident: "Incident") -> None:
    typer.echo(f"{_headline(incident)}, {incident.direction}, {_period(incident.start, incident.end)}")
    sections = {"From": [_senders(incident, 3)], "Why": incident.evidence, "Result": incident.outcome}
    for title, lines in sections.items():
        for position, line in enumerate(lines):
            _line(f"  {'' if position else title:<8}", line)


def _headline(incident: "Incident") -> str:
    severity = typer.style(f"{incident.severity.upper():<9}", fg=_COLOURS[incident.severity], bold=True)
    return f"{severity} {typer.style(f'{KINDS[incident.kind]} {printable(incident.target)}', bold=True)}"


def _senders(incident: "Incident", shown: int) -> str:
    sources = incident.sources
    if sources.count == 1:
        return sources.top[0].address
    many = count(sources.count, "address", "addresses")
    if sources.forged:
        return f"{many}, probably forged"
    leaders = [
        f"{sender.address} ({sender.share:.0%})" for sender in sources.top[:shown] if sender.share >= 0.01
    ]
    return f"{many}, led by {', '.join(leaders)}" if leaders else f"{many}, none above 1%"


def _period(start: datetime, end: datetime) -> str:
    return f"{start:%Y-%m-%d %H:%M:%S} UTC for {span((end - start).total_seconds())}"


def _line(prefix: str, text: str) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    indent = " " * (len(prefix) or 2)
    wrapper = textwrap.TextWrapper(
        max(width, 40), prefix, indent, break_long_words=False, break_on_hyphens=False
    )
    typer.echo(wrapper.fill(printable(text)))
