"""AWS WAF: printed as a CloudFormation rule group, or applied to a web ACL."""

import json
from collections.abc import Sequence
from typing import Any

from seawall.respond.blocks import Block, Spared
from seawall.respond.firewalls.aws_waf import statements
from seawall.respond.firewalls.aws_waf.web_acl import WebAcl
from seawall.respond.firewalls.declaration import Firewall, Requests

_LONGEST_TEXT = 200
_MOST_PER_MINUTE = 2_000_000_000
# In WAF's capacity units: three exact matches, two IP sets and a rate.
_UNITS_PER_RULE = 10


def _objection(block: Block) -> str | None:
    if any(len(text) > _LONGEST_TEXT for text in block.texts.values()):
        return f"it matches at most {_LONGEST_TEXT} bytes of text"
    if 60 * (block.rule.per_second or 0) > _MOST_PER_MINUTE:
        return "the rate is too high"
    return None


def _cost(block: Block, _: Spared) -> dict[str, int]:
    sources = {f"IPv{version} prefixes": len(nets) for version, nets in block.families().items()}
    return {"rules": int(not block.only_sources), "rate limits": int(block.rule.action == "limit"), **sources}


def _render(blocks: Sequence[Block], spared: Spared) -> str:
    scope = {"Scope": {"Ref": "Scope"}}
    resources: dict[str, Any] = {
        name: {"Type": "AWS::WAFv2::IPSet", "Properties": scope | ip_set}
        for name, ip_set in statements.ip_sets(blocks, spared).items()
    }
    arns = {name: {"Fn::GetAtt": [name, "Arn"]} for name in resources}
    rules = statements.rules(blocks, arns, "seawall", statements.in_base64)
    resources["Rules"] = {
        "Type": "AWS::WAFv2::RuleGroup",
        "Properties": {
            **scope,
            # Fixed when the group is made, so it is sized for any later update.
            "Capacity": _UNITS_PER_RULE * (FIREWALL.limits["rules"] + 1),
            "VisibilityConfig": statements.visibility("seawall"),
            "Rules": [rule | {"Priority": priority} for priority, rule in enumerate(rules)],
        },
    }
    template = {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Parameters": {
            "Scope": {"Type": "String", "Default": "REGIONAL", "AllowedValues": ["REGIONAL", "CLOUDFRONT"]}
        },
        "Resources": resources,
        "Outputs": {"RuleGroup": {"Value": {"Fn::GetAtt": ["Rules", "Arn"]}}},
    }
    return json.dumps(template, indent=1) if blocks else ""


FIREWALL = Firewall(
    sight=Requests(),
    objection=_objection,
    limits={"rules": 15, "rate limits": 4, "IPv4 prefixes": 10_000, "IPv6 prefixes": 10_000},
    cost=_cost,
    render=_render,
    driver=WebAcl,
)
