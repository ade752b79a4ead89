"""Plain AWS and nginx lines, written without the simulator so that detectors cannot lean on its habits.

Times are seconds from the start of the event, and the history lies before zero.
"""

import random
from functools import cache
from time import gmtime, strftime

import seawall

ZERO = 1_772_546_400  # 2026-03-03T14:00:00Z
WEB, BASTION, WORKER, RESOLVER = "172.31.8.20", "172.31.9.4", "172.31.16.77", "172.31.0.53"
BROWSERS = [
    f"Mozilla/5.0 (X11; Linux x86_64; rv:{n}.0) Gecko/20100101 Firefox/{n}.0" for n in range(130, 136)
]


class Log:
    def __init__(self, seed=0):
        self.rng, self.lines = random.Random(seed), []

    def outsiders(self, count):
        draw = self.rng.randrange
        return [f"{draw(240, 250)}.{draw(256)}.{draw(256)}.{draw(1, 255)}" for _ in range(count)]

    def outsider(self):
        return self.outsiders(1)[0]

    def times(self, per_minute, minutes, start=0):
        return sorted(60 * (start + minutes * self.rng.random()) for _ in range(round(per_minute * minutes)))

    def scan(self, folder, **options):
        (folder / "plain.log").write_text("\n".join(self.lines) + "\n")
        return seawall.scan(folder / "plain.log", **options)


class Flows(Log):
    """Default AWS records: one for each direction, no flags, and the times of the minute and not of the packets."""

    def one_way(self, at, src, dst, src_port, dst_port, protocol, packets, octets, action="ACCEPT"):
        start = ZERO + int(at // 60) * 60
        self.lines.append(
            f"2 111122223333 eni-0abc {src} {dst} {src_port} {dst_port} {protocol} {packets} {octets} {start} {start + 59} {action} OK"
        )

    def both_ways(self, at, src, dst, port, sent, received, protocol=6, src_port=None):
        """`sent` and `received` are each packets and bytes."""
        src_port = self.port() if src_port is None else src_port
        self.one_way(at, src, dst, src_port, port, protocol, *sent)
        self.one_way(at, dst, src, port, src_port, protocol, *received)

    def fetch(self, at, client, size, server=WEB, port=443, src_port=None):
        packets = 5 + size // 1400
        asked = 5 + packets // 3
        self.both_ways(at, client, server, port, (asked, 52 * asked + self.rng.randrange(600, 1500)), (packets, size + 52 * packets), src_port=src_port)  # fmt: skip

    def port(self):
        return self.rng.randrange(1024, 65536)

    def visits(self, per_minute, minutes, start=0):
        for at in self.times(per_minute, minutes, start):
            client = self.outsider()
            for _ in range(self.rng.randint(1, 6)):
                self.fetch(at + self.rng.expovariate(1 / 40), client, int(self.rng.lognormvariate(10, 1.3)))

    def ordinary(self, minutes, start):
        self.visits(10, minutes, start)
        for at in self.times(4, minutes, start):
            self.both_ways(at, WORKER, RESOLVER, 53, (1, 70), (1, self.rng.randrange(90, 250)), 17)
            self.both_ways(at, "172.31.0.9", WEB, 80, (5, 390), (5, 520))
            port = self.rng.choice([22, 23, 3389, 5555, 6379, 8080])
            self.one_way(
                at, self.outsider(), self.rng.choice([WEB, BASTION]), self.port(), port, 6, 1, 40, "REJECT"
            )


class Requests(Log):
    """nginx's combined format, which has no request times unless `seconds` is given."""

    def ask(self, at, client, path, size, status=200, method="GET", referer="-", agent=None, seconds=None):
        when = strftime("%d/%b/%Y:%H:%M:%S", gmtime(ZERO + at))
        agent = agent or BROWSERS[int(client.rsplit(".")[-1]) % len(BROWSERS)]
        took = "" if seconds is None else f" {seconds:.3f}"
        self.lines.append(
            f'{client} - - [{when} +0000] "{method} {path} HTTP/1.1" {status} {size} "{referer}" "{agent}"{took}'
        )

    def visits(self, per_minute, minutes, start=0, landing=None, assets=True, logins=0.05):
        rng, site = self.rng, "https://news.example/"
        for at in self.times(per_minute, minutes, start):
            client = self.outsider()
            for step in range(rng.choice([1, 1, 2, 3, 6])):
                story = int(rng.paretovariate(0.7)) % 300
                page = landing if landing and not step else f"/story/{story}" if story > 1 else "/"
                self.ask(at, client, page, 14_000 + 97 * story, referer=site if step else "-")
                shared = ["/app.js", "/site.css"] if not step else []
                for asset in [*shared, f"/img/{story}.png"] * assets:
                    self.ask(at + 1, client, asset, 60_000, referer=site)
                at += rng.uniform(5, 70)
            if rng.random() < logins:
                self.ask(at, client, "/account/login", 3100, referer=site)
                self.ask(at + 9, client, "/account/login", 0, 302, "POST", site)
                self.ask(at + 10, client, "/account", 8000, referer=site)

    def ordinary(self, minutes, start):
        self.visits(6, minutes, start)
        for at in range(60 * start, 60 * (start + minutes), 15):
            self.ask(at, "10.1.1.1", "/healthz", 2, agent="ELB-HealthChecker/2.0")
        for at in self.times(0.2, minutes, start):
            self.ask(at, self.outsider(), self.rng.choice(["/.git/config", "/wp-admin/"]), 153, 404)


@cache
def _ordinary(kind, history, minutes):
    log = kind(seed=1)
    log.ordinary(history + minutes, -history)
    return log.lines


def with_history(kind, history=75, minutes=65, seed=2):
    log = kind(seed)
    log.lines += _ordinary(kind, history, minutes)
    return log
