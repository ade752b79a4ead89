"""S3, against moto's server on loopback."""

import gzip
import json
import os
import threading
from types import SimpleNamespace

import boto3
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from seawall.sources.keys import may_hold
from seawall.sources.options import Options

FOLDER = "AWSLogs/123456789012/vpcflowlogs/us-east-1/2023/11"
ROW = "2 123456789012 eni-0a 198.51.100.7 10.0.0.5 50000 443 6 12 3400 {0} {0} ACCEPT OK\n"
MIDNIGHT = 1_699_920_000


def key(day, hour, number=0):
    return (
        f"{FOLDER}/{day}/123456789012_vpcflowlogs_us-east-1_fl-1_202311{day}T{hour:02}00Z_{number:04}.log.gz"
    )


@pytest.fixture(scope="module")
def s3():
    moto = DomainDispatcherApplication(create_backend_app)
    state = SimpleNamespace(requests=[], failures={})

    def application(environ, start_response):
        path = environ["PATH_INFO"]
        state.requests.append(f"{environ['REQUEST_METHOD']} {path}?{environ['QUERY_STRING']}")
        if answers := state.failures.get(path.removeprefix("/logs/")):
            status, code = answers.pop()
            start_response(status, [])
            return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]
        return moto(environ, start_response)

    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {
        "endpoint_url": f"http://127.0.0.1:{server.port}",
        "aws_access_key_id": "a",
        "aws_secret_access_key": "b",
    }
    state.env = os.environ | {
        f"AWS_{name.upper().removeprefix('AWS_')}": value for name, value in settings.items()
    }
    state.env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    client = boto3.client("s3", region_name="us-east-1", **settings)
    client.create_bucket(Bucket="logs")
    # A listing gives 1,000 keys a page.
    for day, hour, copies in ((14, 3, 1001), (15, 3, 1), (15, 9, 2)):
        body = gzip.compress(ROW.format(MIDNIGHT + (day - 14) * 86_400 + hour * 3600).encode())
        for number in range(copies):
            client.put_object(Bucket="logs", Key=key(day, hour, number), Body=body)
    client.put_object(Bucket="logs", Key="AWSLogs/README", Body=b"Flow logs live here.")
    client.put_object(Bucket="logs", Key="large", Body=ROW.format(MIDNIGHT).encode() * 200_000)
    yield state
    server.shutdown()


def flows(run, s3, *arguments):
    s3.requests.clear()
    return json.loads(run("flows", *arguments, "--json", env=s3.env).stdout)


def test_every_page_of_a_listing_is_read(run, s3):
    result = flows(run, s3, "s3://logs/AWSLogs/")
    assert result["totals"]["flows"] == 1004
    assert any("continuation-token" in request for request in s3.requests)


def test_a_large_object_and_a_glob(run, s3):
    assert flows(run, s3, "s3://logs/large", f"s3://logs/{FOLDER}/15/*T09*")["totals"]["flows"] == 200_002


def test_objects_outside_the_period_are_neither_listed_nor_fetched(run, s3):
    assert flows(run, s3, "s3://logs/AWSLogs", "--since", "2023-11-15T08:00Z")["totals"]["flows"] == 2
    assert not [
        request
        for request in s3.requests
        if "T0300Z" in request or "11%2F14" in request or "11/14" in request
    ]


def test_a_failing_request_is_retried_and_one_that_keeps_failing_is_named(run, s3):
    s3.failures = {
        key(15, 3): [("503 Slow Down", "SlowDown")],
        key(15, 9): [("403 Forbidden", "AccessDenied")] * 50,
    }
    result = flows(run, s3, f"s3://logs/{FOLDER}/15")
    s3.failures = {}
    assert result["totals"]["flows"] == 2
    assert [
        (account["path"], "the request failed" in account["error"])
        for account in result["inputs"]
        if account["error"]
    ] == [(f"s3://logs/{key(15, 9)}", True)]


@pytest.mark.parametrize("url", ["s3://nothing/here", "s3://logs/nothing"])
def test_a_missing_bucket_or_prefix(run, s3, url):
    assert f"{url}: no such bucket or object" in run("scan", url, env=s3.env, status=1).stderr


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("x/y=2023/m=11/d=15/h=08/m=00/macAddress=0A/PT1H.json", True),
        ("x/y=2023/m=11/d=15/h=06/m=00/macAddress=0A/PT1H.json", False),
        ("cdn/E2ABC.2023-11-14-08.abcd.gz", False),
        ("compute.googleapis.com/vpc_flows/2023/11/15/08:00:00_08:59:59_S0.json", True),
        ("compute.googleapis.com/vpc_flows/2023/11/15/01:00:00_01:59:59_S0.json", False),
        ("aws-region=us-east-1/year=2023/month=10", False),
        ("backups/2020/01/01/conn.log", True),
    ],
)
def test_only_a_providers_own_layout_rules_a_key_out(name, expected):
    assert may_hold(name, Options(since="2023-11-15T08:00Z").period) == expected
