"""What a scan returns. These classes are also the JSON that it prints."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

from pydantic import BaseModel

from seawall.inputs import Input, Totals

Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Direction = Literal["inbound", "outbound", "internal"]


def moment(microseconds: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds)


class Peak(BaseModel):
    packets_per_s: float | None = None
    bits_per_s: float | None = None
    flows_per_s: float | None = None
    requests_per_s: float | None = None


class Sender(BaseModel):
    address: str
    share: float


class Sources(BaseModel):
    count: int
    forged: bool
    top: list[Sender]


class Incident(BaseModel):
    id: str
    kind: str
    severity: Severity
    target: str
    direction: Direction
    start: datetime
    end: datetime
    detected_at: datetime
    peak: Peak
    sources: Sources
    evidence: list[str]
    outcome: list[str]
    cost: None = None
    rules: list[Any] = []


class Notice(BaseModel):
    """Something unusual that was judged harmless, with the reason."""

    kind: str
    target: str
    start: datetime
    end: datetime
    evidence: list[str]
    cost: None = None


class Result(BaseModel):
    inputs: list[Input]
    totals: Totals
    start: datetime | None
    end: datetime | None
    incidents: list[Incident]
    notices: list[Notice]
    coverage: list[str]
    """What this input could not have shown."""
