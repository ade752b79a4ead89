"""The printed configuration in a real nginx, on loopback."""

import socket
import subprocess
import time

import pytest

from seawall.respond.firewalls.nginx import HOOK
from tests.incidents import HOSTILE, incident, proposed

VISITOR, ATTACKER, FRIEND, PROXY, ODD = "127.0.1.1", "127.0.6.6", "127.0.6.7", "127.0.9.9", "127.0.8.8"
RULES = [
    {"sources": ["127.0.6.0/24", "2001:db8:6::/48"]},
    {"sources": ["127.0.8.0/24"], "path": "/wide"},
    {"sources": [ODD], "method": "PUT"},
    {"agent": HOSTILE},
    {"agent": r"bot \x22q\x22 \xC3\xA9"},
    {"agent": r"\x4dozilla"},
    {"path": "/a.php", "method": "POST"},
    {"action": "limit", "path": "/login", "per_second": 0.01},
]
CONFIG = """daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    include rules.conf;
    set_real_ip_from 127.0.7.7; real_ip_header X-Forwarded-For;
    server {{ listen 127.0.0.1:{port}; {hook} location / {{ root .; try_files /none =204; }} }}
}}"""


def configured(program, folder, text, port=8080):
    (folder / "rules.conf").write_text(text)
    (folder / "nginx.conf").write_text(CONFIG.format(port=port, hook=HOOK))
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    checked = subprocess.run([*command, "-tq"], capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stderr) == (0, "")
    return command


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def status(program, tmp_path_factory):
    text, _ = proposed("nginx", incident(*RULES), allow=[FRIEND, "2001:db8:6::7"], proxies=[PROXY])
    port = free_port()

    def status(source, request="GET /", agent="curl", forwarded=None):
        headers = f"User-Agent: {agent}\r\n" + (f"X-Forwarded-For: {forwarded}\r\n" if forwarded else "")
        with socket.create_connection(("127.0.0.1", port), 10, (source, 0)) as connection:
            connection.sendall(f"{request} HTTP/1.0\r\n{headers}\r\n".encode())
            return int(connection.recv(100).split()[1])

    command = configured(program, tmp_path_factory.mktemp("nginx"), text, port)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        for _ in range(500):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.02)
        yield status
        server.terminate()


def test_sources_are_refused_but_not_the_allowed_among_them(status):
    assert [status(source) for source in (ATTACKER, FRIEND, VISITOR)] == [403, 204, 204]


def test_an_address_in_two_rules_meets_both(status):
    assert [status(ODD, request) for request in ("GET /wide", "PUT /", "GET /")] == [403, 403, 204]
    assert [status("127.0.8.9", "PUT /"), status(VISITOR, "GET /wide")] == [204, 204]


def test_text_matches_exactly_and_stays_text(status):
    agents = (HOSTILE, 'bot "q" é', HOSTILE.upper(), f"{HOSTILE}x", "Mozilla")
    assert [status(VISITOR, agent=agent) for agent in agents] == [403, 403, 204, 204, 204]
    requests = ("POST /a.php", "POST /a.php?x=1", "GET /a.php", "POST /axphp", "POST /a.php/b")
    assert [status(VISITOR, request) for request in requests] == [403, 403, 204, 204, 204]
    assert status(FRIEND, agent=HOSTILE) == 204


def test_a_proxy_is_spared_and_its_clients_are_judged(status):
    clients = (None, VISITOR, FRIEND, "104.16.0.1", "2001:db8:6::7")
    assert [status(PROXY, agent=HOSTILE, forwarded=client) for client in clients] == [204, 403, 204, 204, 204]
    assert [status(PROXY, forwarded=client) for client in (ATTACKER, "2001:db8:6::8", VISITOR)] == [
        403,
        403,
        204,
    ]
    assert status(ATTACKER, forwarded=FRIEND) == 403


def test_a_limit_counts_each_client_and_never_a_proxy(status):
    def limited(source, forwarded=lambda _: None, request="GET /login"):
        return 503 in [status(source, request, forwarded=forwarded(number)) for number in range(1, 21)]

    assert limited(VISITOR)
    assert status("127.0.1.2", "GET /login") == 204
    assert not any([limited(FRIEND), limited(PROXY, lambda _: VISITOR), limited(VISITOR, request="GET /")])
    # Hopping within one /64 does not help.
    assert limited("127.0.7.7", "2001:db8:1::{}".format)
    assert not limited("127.0.7.7", "2001:db8:2:{}::1".format)


@pytest.mark.parametrize("count", [0, 300])
def test_no_rules_and_too_many_both_load(program, tmp_path, count):
    rules = [{"agent": f"{number}{'$' * 900}"} for number in range(count)]
    rules += [
        {"action": "limit", "path": f"/{number}", "per_second": 2, "stops": 1} for number in range(count)
    ]
    text, told = proposed("nginx", incident(*rules, {"agent": "$" * 2000}))
    configured(program, tmp_path, text, free_port())
    assert "too long" in told
    assert ("limit of 200 rules" in told) == bool(count)
