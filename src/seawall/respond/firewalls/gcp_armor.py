"""Google Cloud Armor rules, as a shell script of gcloud commands."""

import math
import shlex
from collections.abc import Iterator, Sequence

from seawall.addresses import Network
from seawall.respond.blocks import Block, Spared
from seawall.respond.firewalls.declaration import Firewall, Requests

_RANGES_PER_RULE = 10
_FIRST_PRIORITY = 100
_LAST_PRIORITIES = 2_147_480_000
_DEFAULT_PRIORITY = 2_147_483_647
_LONGEST_TEXT = 900
_MOST_PER_INTERVAL = 1_000_000
_FIELDS = {"method": "request.method", "path": "request.path", "agent": "request.headers['user-agent']"}
_RULES = "gcloud compute security-policies rules"


def _objection(block: Block) -> str | None:
    if any(not (text.isascii() and text.decode().isprintable()) for text in block.texts.values()):
        return "its text is not printable ASCII"
    if any(len(_quoted(text)) > _LONGEST_TEXT for text in block.texts.values()):
        return "its text is too long for an expression"
    if 60 * (block.rule.per_second or 0) > _MOST_PER_INTERVAL:
        return "the rate is too high"
    return None


def _quoted(text: bytes) -> str:
    escaped = text.decode().replace("\\", "\\\\").replace("'", "\\'")
    return f"'{escaped}'"


def _ranges(nets: Sequence[Network]) -> list[str]:
    starts = range(0, len(nets), _RANGES_PER_RULE)
    return [f"--src-ip-ranges={','.join(map(str, nets[at : at + _RANGES_PER_RULE]))}" for at in starts]


def _matches(block: Block) -> list[str]:
    if not block.texts:
        return _ranges(block.sources) or ["--src-ip-ranges=*"]
    tests = [f"has({_FIELDS['agent']})"] if "agent" in block.texts else []
    tests += [f"{_FIELDS[name]} == {_quoted(text)}" for name, text in block.texts.items()]
    # An expression takes five tests, which leaves one for the source.
    sources = [[f"inIpRange(origin.ip, '{net}')"] for net in block.sources] or [[]]
    return [f"--expression={' && '.join([*source, *tests])}" for source in sources]


def _action(block: Block) -> list[str]:
    if block.rule.action == "drop":
        return ["--action=deny-403"]
    return [
        "--action=throttle",
        f"--rate-limit-threshold-count={math.ceil(60 * (block.rule.per_second or 1))}",
        "--rate-limit-threshold-interval-sec=60",
        "--conform-action=allow",
        "--exceed-action=deny-429",
        "--enforce-on-key=IP",
    ]


def _arguments(blocks: Sequence[Block]) -> list[list[str]]:
    return [
        [match, *_action(block), f"--description=seawall incident {block.incident.id}"]
        for block in blocks
        for match in _matches(block)
    ]


def _commands(rules: list[list[str]], first: int) -> Iterator[str]:
    for priority, arguments in enumerate(rules, first):
        yield f'{_RULES} create {priority} --security-policy="$POLICY" {shlex.join(arguments)}'


def _goes_last(block: Block) -> bool:
    """Sparing takes rules that allow, and a throttle allows too. Last of all, they override none of the user's."""
    return not block.sources or block.rule.action == "limit"


def _render(blocks: Sequence[Block], spared: Spared) -> str:
    lines = ["#!/bin/sh", "set -e", ': "${POLICY:?set POLICY to the name of the security policy}"']
    lines += _commands(_arguments([block for block in blocks if not _goes_last(block)]), _FIRST_PRIORITY)
    if last := sorted(filter(_goes_last, blocks), key=lambda block: block.rule.action == "limit"):
        default = (
            f"{_RULES} describe {_DEFAULT_PRIORITY} --security-policy=\"$POLICY\" --format='value(action)'"
        )
        refusal = "echo 'The remaining rules would open a policy that denies by default.' >&2; exit 1"
        lines.append(f'[ "$({default})" = allow ] || {{ {refusal}; }}')
        allowed = [
            [nets, "--action=allow", "--description=seawall spared"] for nets in _ranges(list(spared.ranges))
        ]
        lines += _commands([*allowed, *_arguments(last)], _LAST_PRIORITIES)
    return "\n".join(lines) if blocks else ""


def _cost(block: Block, _: Spared) -> dict[str, int]:
    count = len(_matches(block))
    return {"rules": count, "expressions": count if block.texts else 0}


def _remarks(blocks: Sequence[Block]) -> list[str]:
    late = "signatures and limits come after the policy's own rules, so they miss what those allow"
    return [late] if any(map(_goes_last, blocks)) else []


FIREWALL = Firewall(
    sight=Requests(),
    objection=_objection,
    limits={"rules": 100, "expressions": 10},
    cost=_cost,
    render=_render,
    remarks=_remarks,
)
