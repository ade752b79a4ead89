"""AWS WAF and network ACLs, against moto's server on loopback."""

import base64
import json
import os
import time
import uuid
from types import SimpleNamespace

import boto3
import pytest
from moto.server import ThreadedMotoServer

from seawall.errors import SeawallError
from seawall.respond.enforcer import Enforcer
from seawall.respond.firewalls.aws_waf.statements import visibility
from seawall.settings import Settings
from tests.incidents import HOSTILE, incident, proposed, result

THEIRS = {
    "Name": "seawall-office",
    "Priority": 1,
    "Action": {"Allow": {}},
    "Statement": {"GeoMatchStatement": {"CountryCodes": ["NZ"]}},
    "VisibilityConfig": visibility("office"),
}
SOURCES = {"sources": ["203.0.113.0/30", "2001:db8:6::/64"]}


@pytest.fixture(scope="module", autouse=True)
def aws():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "ACCESS_KEY_ID": "a",
            "SECRET_ACCESS_KEY": "b",
            "EC2_METADATA_DISABLED": "true",
            "DEFAULT_REGION": "eu-west-1",
        }.items():
            patch.setenv(f"AWS_{name}", value)
        yield boto3.Session()
    server.stop()


@pytest.fixture
def waf(aws, tmp_path):
    client = aws.client("wafv2")
    settings = {
        "DefaultAction": {"Allow": {}},
        "VisibilityConfig": visibility("site"),
        "Description": "The shop",
    }
    made = client.create_web_acl(Name=uuid.uuid4().hex, Scope="REGIONAL", Rules=[THEIRS], **settings)[
        "Summary"
    ]
    address = {"Name": made["Name"], "Id": made["Id"], "Scope": "REGIONAL"}

    def listed():
        return client.list_ip_sets(Scope="REGIONAL")["IPSets"]

    before = listed()

    def sets():
        new = (one for one in listed() if one not in before)
        found = (client.get_ip_set(Name=one["Name"], Id=one["Id"], Scope="REGIONAL")["IPSet"] for one in new)
        return {one["Name"].rpartition("-")[2]: one["Addresses"] for one in found}

    def enforcer(name=made["Name"], **options):
        return Enforcer(
            "aws-waf", tmp_path, Settings(waf={"web_acl": name}, allow=["203.0.113.1"]), **options
        )

    def rules():
        acl = client.get_web_acl(**address)["WebACL"]
        assert {key: acl[key] for key in settings} == settings
        return sorted(acl["Rules"], key=lambda rule: rule["Priority"])

    def put(rules):
        token = client.get_web_acl(**address)["LockToken"]
        client.update_web_acl(**address, **settings, Rules=rules, LockToken=token)

    return SimpleNamespace(client=client, arn=made["ARN"], sets=sets, enforcer=enforcer, rules=rules, put=put)


def test_rules_go_in_around_the_users_own_and_come_out_again(waf):
    attack = incident(SOURCES, {"agent": HOSTILE}, {"action": "limit", "path": "/login", "per_second": 0.1})
    for _ in range(2):
        told = waf.enforcer().apply(attack)
    assert "allowed by seawall-office never reaches" in told[-1]
    by_source, theirs, by_agent, limit = waf.rules()
    assert (theirs, by_source["Action"]) == (THEIRS, {"Block": {}})
    agent, *senders = by_agent["Statement"]["AndStatement"]["Statements"]
    assert agent["ByteMatchStatement"]["SearchString"] == HOSTILE.encode()
    assert [
        "Spared" in one["NotStatement"]["Statement"]["IPSetReferenceStatement"]["ARN"] for one in senders
    ] == [True] * 2
    assert limit["Statement"]["RateBasedStatement"]["Limit"] == 12
    sets = waf.sets()
    assert (sets["BlockedV4"], sets["BlockedV6"]) == (
        ["203.0.113.0/32", "203.0.113.2/31"],
        ["2001:db8:6::/64"],
    )
    assert {"203.0.113.1/32", "173.245.48.0/20"} <= set(sets["SparedV4"])
    waf.enforcer().undo()
    assert (waf.rules(), waf.sets()) == ([THEIRS], {})


def test_a_restart_restores_what_is_missing_and_removes_what_expired(waf, monkeypatch):
    waf.enforcer().apply(incident(SOURCES))
    waf.put([THEIRS])
    enforcer = waf.enforcer()
    enforcer.reconcile()
    assert len(waf.rules()) == 2
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3601)
    enforcer.reconcile()
    assert (waf.rules(), waf.sets(), enforcer.active()) == ([THEIRS], {}, [])


def test_a_rule_that_another_process_expired_can_be_applied_again(waf, monkeypatch):
    enforcer, now = waf.enforcer(), time.time
    enforcer.apply(incident(SOURCES))
    monkeypatch.setattr(time, "time", lambda: now() + 3601)
    waf.enforcer().reconcile()
    enforcer.apply(incident(SOURCES))
    assert len(waf.rules()) == 2


def test_a_field_that_boto3_does_not_know_survives_in_the_users_rule(waf):
    def add_field(params, **_):
        params["body"] = params["body"].replace(b'"CountryCodes"', b'"Newer": 1, "CountryCodes"')

    answers = []
    waf.client.meta.events.register("before-call.wafv2.UpdateWebACL", add_field)
    waf.client.meta.events.register(
        "after-call", lambda http_response, **_: answers.append(http_response.text)
    )
    waf.put([THEIRS])
    waf.enforcer().apply(incident(SOURCES))
    waf.enforcer().apply(incident(SOURCES, {"sources": ["192.0.2.1"], "path": "/a"}))
    assert (len(waf.rules()), "Newer" in answers[-1]) == (3, True)


def test_an_edit_made_in_between_is_kept_and_idling_costs_no_call(waf):
    enforcer, calls, edited = waf.enforcer(), [], THEIRS | {"Priority": 0}

    def interfere(model, **_):
        calls.append(model.name)
        if model.name == "UpdateWebACL" and calls.count(model.name) == 1:
            waf.put([edited])

    enforcer.driver._client.meta.events.register("before-call", interfere)
    enforcer.apply(incident(SOURCES))
    assert (waf.rules()[0], len(waf.rules())) == (edited, 2)
    calls.clear()
    enforcer.apply(incident(SOURCES))
    enforcer.reconcile()
    assert calls == []


def test_a_web_acl_that_is_not_there_is_an_error_and_leaves_nothing(waf):
    enforcer = waf.enforcer("other")
    with pytest.raises(SeawallError, match=r"web ACL other \(eu-west-1\) does not exist"):
        enforcer.apply(incident(SOURCES))
    assert (enforcer.active(), waf.sets()) == ([], {})


def test_the_command_can_see_its_rules_out(waf, run, tmp_path):
    arguments = ["--target", "aws-waf", "--web-acl", waf.arn, "--state", tmp_path, "--for", "2s"]
    done = run("mitigate", "-", "--apply", *arguments, "--wait", input=json.dumps(result(incident(SOURCES))))
    assert "applied to web ACL" in done.stderr
    assert (done.stdout, waf.rules(), waf.sets()) == ("", [THEIRS], {})


def test_the_printed_rule_group_holds_text_only_in_base64():
    text, _ = proposed("aws-waf", incident(SOURCES, {"path": "{{resolve:ssm:x}}"}))
    resources = json.loads(text)["Resources"]
    assert set(resources) == {"BlockedV4", "BlockedV6", "SparedV4", "SparedV6", "Rules"}
    assert "resolve" not in text
    assert base64.b64encode(b"{{resolve:ssm:x}}").decode() in text


def test_ec2_takes_the_printed_network_acl_entries(aws):
    ec2 = aws.client("ec2")
    acl = ec2.create_network_acl(VpcId=ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"])["NetworkAcl"]
    ported = SOURCES | {"protocol": 6, "target_ports": [80, 81, 443]}
    text, _ = proposed("aws-nacl", incident(ported, {"sources": ["192.0.2.1"], "protocol": 1}))
    for resource in json.loads(text)["Resources"].values():
        entry = {key.replace("Icmp", "IcmpTypeCode"): value for key, value in resource["Properties"].items()}
        ec2.create_network_acl_entry(
            **entry | {"NetworkAclId": acl["NetworkAclId"], "Protocol": str(entry["Protocol"])}
        )
    entries = ec2.describe_network_acls(NetworkAclIds=[acl["NetworkAclId"]])["NetworkAcls"][0]["Entries"]
    assert [entry["PortRange"] for entry in entries[:2]] == [{"From": 80, "To": 81}, {"From": 443, "To": 443}]
    assert (len(entries), entry["IcmpTypeCode"]) == (5, {"Type": 8, "Code": -1})
