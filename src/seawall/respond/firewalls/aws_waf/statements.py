"""Blocks as WAF's IP sets and rules, whose shape its API and CloudFormation share."""

import base64
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from seawall.respond.blocks import Block, Spared
from seawall.respond.prefixes import of_family

Json = dict[str, Any]
_LEAST_PER_WINDOW = 10
_FIELDS = {
    "method": {"Method": {}},
    "path": {"UriPath": {}},
    "agent": {"SingleHeader": {"Name": "user-agent"}},
}


def in_base64(text: bytes) -> Json:
    """For CloudFormation, which would act on a `{{resolve:...}}` in plain text."""
    return {"SearchStringBase64": base64.b64encode(text).decode()}


def in_bytes(text: bytes) -> Json:
    return {"SearchString": text}


def visibility(name: str) -> Json:
    return {"SampledRequestsEnabled": True, "CloudWatchMetricsEnabled": True, "MetricName": name}


def _list_name(number: int, block: Block) -> str:
    """Plain lists of sources share one rule, since WAF charges for each."""
    return "Blocked" if block.only_sources else f"Rule{number}" if block.sources else "Spared"


def ip_sets(blocks: Sequence[Block], spared: Spared) -> dict[str, Json]:
    lists: dict[str, set[Any]] = {}
    for number, block in enumerate(blocks, 1):
        lists.setdefault(_list_name(number, block), set()).update(block.sources or spared.ranges)
    return {
        f"{name}V{version}": {"IPAddressVersion": f"IPV{version}", "Addresses": sorted(map(str, family))}
        for name, nets in lists.items()
        for version in (4, 6)
        if (family := of_family(nets, version))
    }


def rules(
    blocks: Sequence[Block], arns: Mapping[str, object], prefix: str, spell: Callable[[bytes], Json]
) -> list[Json]:
    """Without priorities. `arns` refers to each of `ip_sets`."""
    found = {}
    for number, block in enumerate(blocks, 1):
        names = (f"{_list_name(number, block)}V{version}" for version in (4, 6))
        listed = [{"IPSetReferenceStatement": {"ARN": arns[name]}} for name in names if name in arns]
        # Spared inside the rule: an Allow in front of it would skip the user's own rules too.
        senders = (
            [_joined("Or", listed)]
            if block.sources
            else [{"NotStatement": {"Statement": one}} for one in listed]
        )
        texts = [_exactly(_FIELDS[name], spell(text)) for name, text in block.texts.items()]
        statement = _joined("And", [*texts, *senders])
        if block.rule.action == "limit":
            statement = _limited(statement, block.rule.per_second or 1)
        found[f"{prefix}-{'sources' if block.only_sources else number}"] = statement
    return [
        {"Name": name, "Statement": statement, "Action": {"Block": {}}, "VisibilityConfig": visibility(name)}
        for name, statement in found.items()
    ]


def _joined(how: str, statements: list[Json]) -> Json:
    return statements[0] if len(statements) == 1 else {f"{how}Statement": {"Statements": statements}}


def _exactly(field: object, text: Json) -> Json:
    unchanged = [{"Priority": 0, "Type": "NONE"}]
    match = {"FieldToMatch": field, "PositionalConstraint": "EXACTLY", "TextTransformations": unchanged}
    return {"ByteMatchStatement": match | text}


def _limited(statement: Json, per_second: float) -> Json:
    window = next((window for window in (60, 120, 300) if window * per_second >= _LEAST_PER_WINDOW), 600)
    return {
        "RateBasedStatement": {
            "Limit": max(math.ceil(window * per_second), _LEAST_PER_WINDOW),
            "EvaluationWindowSec": window,
            "AggregateKeyType": "IP",
            "ScopeDownStatement": statement,
        }
    }
