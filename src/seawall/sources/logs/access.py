"""Access logs: of nginx and Apache, of AWS load balancers and CloudFront, and tables with a header."""

import re
from functools import cache

import polars as pl

from seawall.errors import SeawallError
from seawall.sources.declaration import SKIP, Declaration, plain
from seawall.sources.logs import fields

_TEXT = (
    "client|remote_addr|client_ip|remote_ip|remote_host|ip|ip_address|c-ip|ClientHost|request/remote_ip",
    "host|server_name|http_host|vhost|domain_name|RequestHost|request/host|cs-host",
    "request|request_line",
    "method|request_method|http_method|verb|request/method|cs-method",
    "path|request_uri|uri|url|request_path|request/uri|cs-uri-stem",
    "query|args|query_string|cs-uri-query",
    "agent|http_user_agent|user_agent|cs(User-Agent)",
    "referer|http_referer|referrer|http_referrer|cs(Referer)",
    "forwarded|http_x_forwarded_for|x_forwarded_for|xff|http_cf_connecting_ip",
    "cached|upstream_cache_status|cache_status",
    "front",
    "date",
)
_NUMBERS = (
    "status|response|status_code|response_code|response_status|DownstreamStatus|sc-status",
    "bytes|body_bytes_sent|bytes_sent|size|response_size|response_bytes|DownstreamContentSize|sc-bytes",
    "seconds|request_time|duration",
    "microseconds",
    "OriginDuration",
)
_TIMES = ("time|time_local|time_iso8601|timestamp|datetime|msec|ts|StartUTC",)
_APACHE = {
    **{"h": "client", "a": "client", "v": "host", "V": "host", "r": "request", "m": "method", "U": "path"},
    **{
        "q": "query",
        "s": "status",
        "b": "bytes",
        "B": "bytes",
        "O": "bytes",
        "T": "seconds",
        "D": "microseconds",
    },
}
_VARIABLE = re.compile(r"\$\{?(\w+)\}?|%[<>]?(?:\{([^}]*)\})?([a-zA-Z])")
_QUOTED = r'[^"\\]*(?:\\.[^"\\]*)*'


def _common(start: str) -> str:
    """Common and combined lines, with the forwarded address and request time that are often added.

    The next byte always decides the way through it, which lets Polars match it in one pass, three times as fast.
    """
    return (
        rf'^{start}(?P<client>[^ ]+) [^ ]+ [^\[]*\[(?P<time>[^\]]{{19,}})\] "(?P<request>{_QUOTED})" (?P<status>[0-9-]+)'
        rf' (?P<bytes>[0-9-]+)(?: "(?P<referer>{_QUOTED})" "(?P<agent>{_QUOTED})"'
        r'(?: (?:"(?P<forwarded>[^"]*)" ?)?(?:(?:rt=)?(?P<seconds>[0-9]+\.[0-9]+))?)?)?'
    )


_WITH_SITE = _common(r"(?P<host>[^ :]+)(?::[0-9]+)? ").replace("(?P<client>[^ ]+)", "(?P<client>[0-9a-f.:]+)")


@cache
def _from_log_format(log_format: str) -> str:
    """A pattern for nginx's `log_format` or Apache's `LogFormat`."""
    if directive := re.fullmatch(
        r"\s*log_format\s+\w+\s+(?:escape=\w+\s+)?(.*?);?\s*", log_format, re.DOTALL
    ):
        log_format = "".join(re.findall(r"'([^']*)'", directive[1]))
    log_format = log_format.replace('\\"', '"').replace("\\t", "\t").replace("%t", "[$time_local]")
    parts = _VARIABLE.split(log_format)
    known = {plain(spelling): name for name, spellings in SERVER.spellings.items() for spelling in spellings}
    pattern, named = "^" + re.escape(parts[0]), set()
    for variable, header, letter, after in zip(*(parts[at::4] for at in range(1, 5)), strict=True):
        field = _APACHE.get(letter) if letter and not header else known.get(plain(variable or header))
        value = _QUOTED if after.startswith('"') else f"[^{re.escape(after[0])}]*" if after else '[^ ?"]*'
        if variable == "time_local":
            value = r"[^ ]+ [+-][0-9]{4}"
        elif field == "forwarded" or (variable or "").startswith("upstream_"):
            value = f"{value}(?:, {value})*" if after.startswith(" ") else value
        pattern += (f"(?P<{field}>{value})" if field and field not in named else value) + re.escape(after)
        named.add(field)
    if not ({"client", "time"} <= named and named & {"request", "path"}):
        raise SeawallError("the log format must give the client, the time, and the request or its path")
    return pattern


def _server_patterns(log_format: str | None) -> list[str]:
    return (
        [_from_log_format(log_format)]
        if log_format and "srcaddr" not in log_format
        else [_WITH_SITE, _common("")]
    )


def _convert(rows: pl.DataFrame) -> pl.DataFrame:
    words = pl.col("request").str.splitn(" ", 2)
    sound = words.struct[1].is_not_null()
    rows = rows.with_columns(
        method=pl.coalesce(pl.when(sound).then(words.struct[0]), "method"),
        path=pl.coalesce(
            words.struct[1].str.strip_chars_end("0123456789.").str.strip_suffix(" HTTP/"), "path"
        ),
        # In a table with no other column for the client, as in NASA's, the host is the client.
        client=pl.coalesce("client", "host"),
        host=pl.when(pl.col("client").is_not_null()).then("host"),
        whole=words.struct[1],
    )
    # Without a protocol at its end, a request's last digits are the path's own.
    rows = rows.with_columns(
        path=pl.when(~pl.col("whole").str.contains(" HTTP/", literal=True)).then("whole").otherwise("path")
    )
    if rows["path"].str.starts_with("http").any():
        site = r"^https?://(\[[^\]]*\]|[^/:?]*)(?::\d+)?"
        rows = rows.with_columns(
            pl.coalesce("host", pl.col("path").str.extract(site)), pl.col("path").str.replace(site, "")
        )
    halves = pl.col("path").str.splitn("?", 2)
    return rows.select(
        SKIP,
        *("time", "client", "method", "status", "forwarded", "front"),
        *map(fields.given, ("agent", "referer")),
        host=fields.given("host").str.to_lowercase(),
        path=halves.struct[0],
        query=pl.coalesce(halves.struct[1], fields.given("query").str.strip_prefix("?")),
        # A log writes "-" for a reply with no body.
        bytes=pl.col("bytes").fill_null(0) if rows["bytes"].count() else pl.col("bytes"),
        # Traefik, known by its other duration, counts in nanoseconds.
        seconds=pl.coalesce(
            pl.when(pl.col("OriginDuration").is_not_null()).then(pl.col("seconds") / 1e9),
            "seconds",
            pl.col("microseconds") / 1e6,
        ),
        cached=fields.given("cached").str.contains("(?i)hit|stale|revalidated|true"),
    )


def _convert_own(rows: pl.DataFrame) -> pl.DataFrame:
    return _convert(
        rows.with_columns(fields.unguarded("host", "method", "path", "query", "agent", "referer"))
    )


SERVER = Declaration(
    "access-log",
    _convert_own,
    marks=("client|host", "request|path", "status|method|agent"),
    text=_TEXT,
    numbers=_NUMBERS,
    times=_TIMES,
    kind="requests",
    prepare=fields.join_date("time"),
    patterns=_server_patterns,
)

# Classic load balancers leave out the type, and the fields after the protocol.
_BALANCER = (
    r"^(?:[a-z0-9]+ )?(?P<time>[0-9-]{10}T[^ ]+) [^ ]+ \[?(?P<client>[^ \]]+)\]?:[0-9]+ [^ ]+ (?P<receiving>[^ ]+)"
    r" (?P<seconds>[^ ]+) (?P<sending>[^ ]+) (?P<status>[0-9-]+) [^ ]+ [0-9]+ (?P<bytes>[0-9]+)"
    rf' "(?P<request>{_QUOTED})" "(?P<agent>{_QUOTED})"'
)


def _convert_balancer(rows: pl.DataFrame) -> pl.DataFrame:
    # A duration is -1 when the request was never passed on.
    seconds = pl.when(pl.col("seconds") >= 0).then(
        pl.sum_horizontal(pl.col("receiving", "seconds", "sending").clip(0))
    )
    return _convert(rows.with_columns(seconds=seconds, front=pl.lit("balancer")))


BALANCER = Declaration(
    "aws-alb",
    _convert_balancer,
    marks=("client", "receiving"),
    text=_TEXT,
    numbers=(*_NUMBERS, "receiving", "sending"),
    times=_TIMES,
    kind="requests",
    patterns=lambda _: [_BALANCER],
)

_EDGE_FIELDS = """
    date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent)
    cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken
    x-forwarded-for
""".split()


def _convert_edge(rows: pl.DataFrame) -> pl.DataFrame:
    return _convert(
        rows.with_columns(
            pl.col("agent").str.replace_many(["%2520", "%20"], [" ", " "]),
            host=pl.coalesce(fields.given("x-host-header"), "host"),
            cached=pl.col("x-edge-result-type"),
            seconds=pl.col("time-taken"),
            front=pl.lit("cdn"),
        )
    )


def _edge_names(cells: list[str], log_format: str | None) -> list[str] | None:
    fits = len(cells) >= 19 and re.fullmatch(
        r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [A-Z]{3}\d\S* \d+", " ".join(cells[:4])
    )
    return _EDGE_FIELDS if fits else None


EDGE = Declaration(
    "aws-cloudfront",
    _convert_edge,
    marks=("x-edge-location", "client"),
    text=(*_TEXT, "x-edge-location", "x-edge-result-type", "x-host-header"),
    numbers=(*_NUMBERS, "time-taken"),
    times=_TIMES,
    kind="requests",
    timezone="UTC",
    prepare=fields.join_date("time"),
    headerless=_edge_names,
    least_fields=14,
    blanks_separate=True,
)
