"""The fewest rules that stop the most of an incident, each measured on the records."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import polars as pl

from seawall import addresses, cdns
from seawall.detect.findings import Finding
from seawall.records import ICMP, ICMPV6, TCP, UDP
from seawall.results import Incident, Rule

ENOUGH, MOST_COLLATERAL = 0.9, 0.001
MAX_SOURCES, MAX_PORTS = 5000, 12
_BENEFIT_OF_DOUBT = 0.03
_AMOUNT, _SRC = pl.col("amount"), pl.col("src")
_SCANS = ("port_scan", "host_sweep")


def propose(finding: Finding, spared: Sequence[addresses.Network]) -> list[Rule]:
    """No rule names an address in `spared`, one of the user's own, or a CDN's."""
    incident = finding.report
    assert isinstance(incident, Incident)
    assert finding.bystanders is not None
    by_bytes = finding.family == "drain" and not finding.usage.scales
    weighs = "reply_bytes" if by_bytes else "flows" if finding.family == "login" else "packets"
    attack = finding.sample.with_columns(amount=(pl.col(weighs) * pl.col("weight")).clip(1))
    others = finding.bystanders
    if finding.family == "surge":
        # A surge takes in ordinary visitors too. They are the ones who do not come back for the next burst.
        returns = (pl.max("last") - pl.min("first")).over("src") >= attack.select(
            pl.max("last") - pl.min("first")
        ).item() / 2
        visitors = attack.filter(~returns).with_columns(conversations="packets", answered=True, arrives=True)
        regulars = attack.filter(returns)
        # If each burst brings new addresses, those who stay are monitors and ordinary clients.
        if 2 * _total(regulars) < _total(attack):
            limit = _softer(attack, visitors, incident, None)
            return [_measured(limit, attack, visitors)] if limit else []
        attack, others = regulars, visitors
    if attack.is_empty():
        return []
    logged = "path" in attack
    if logged and not incident.target.endswith("/*") and incident.kind != "path_scan":
        # Whoever never asked for the path under attack was caught up in it by chance.
        aimed = (pl.concat_str("host", "path", ignore_nulls=True) == incident.target).any().over("src")
        if _total(attack.filter(aimed)) >= ENOUGH * _total(attack):
            attack = attack.filter(aimed)
    target = None if logged else _prefix(incident.target)
    blockable = _blockable(attack, others, incident, spared)
    if logged or attack["answered"].any():
        # A bot's requests from before its habit showed are no bystander's.
        others = others.filter(~_SRC.is_in(blockable.implode()))
    by_source = _source_rule(blockable, others, attack, target, incident.kind, spared)
    signatures = list(
        _request_signatures(attack, others, incident)
        if logged
        else _packet_signatures(attack, incident, target)
    )

    chosen: list[Rule] = []
    left, total = attack, _total(attack)
    harmed = 0.0
    for rule in [*signatures, *by_source] if not logged or _rotates(attack) else [*by_source, *signatures]:
        stopped, collateral = _total(left.filter(_matches(rule))) / total, _collateral(rule, others)
        # A signature that stops only a part is worth having where sources cannot do the whole.
        if (
            stopped >= (0.05 if chosen or rule.sources or not by_source else ENOUGH)
            and harmed + collateral <= MOST_COLLATERAL
        ):
            chosen.append(_measured(rule, attack, others))
            left, harmed = left.filter(~_matches(rule)), harmed + collateral
        if _total(left) <= (1 - ENOUGH) / 2 * total:
            return chosen
    if _total(left) > (1 - ENOUGH) * total and (softer := _softer(left, others, incident, target)):
        chosen.append(_measured(softer, attack, others))
    return chosen


def _total(rows: pl.DataFrame) -> float:
    return float(rows["amount"].sum())


def _prefix(target: str) -> str:
    return str(addresses.networks([target])[0])


def _leading(rows: pl.DataFrame, column: str, most: int = MAX_PORTS) -> list:  # type: ignore[type-arg]
    """The few values that hold nearly all of the rows' amount, or none if no few do."""
    shares = rows.group_by(column).agg(_AMOUNT.sum() / _total(rows)).drop_nulls()
    if shares[column].dtype.is_signed_integer():
        shares = shares.filter(pl.col(column) >= 0)
    top = shares.filter(_AMOUNT >= 0.01).sort(_AMOUNT, column, descending=(True, False)).head(most)
    return sorted(top[column]) if _total(top) >= 0.6 else []


def _packet_signatures(attack: pl.DataFrame, incident: Incident, target: str | None) -> Iterator[Rule]:
    """None of these may close a port on which the user serves anyone."""
    remote = incident.direction == "outbound"
    for protocol in _leading(attack, "protocol"):
        rows = attack.filter(protocol=protocol)
        if protocol in (ICMP, ICMPV6):
            if incident.kind == "icmp_flood":
                yield Rule(action="drop", target=target, protocol=protocol)
            continue
        source_ports, target_ports = _leading(rows, "src_port"), _leading(rows, "port")
        closed = protocol == UDP and rows["replies_visible"].all() and not rows["answered"].any()
        if source_ports and incident.kind == "amplification" and protocol == UDP:
            yield Rule(action="drop", target=target, protocol=protocol, source_ports=source_ports)
            if target_ports:
                yield Rule(
                    action="drop",
                    target=target,
                    protocol=protocol,
                    source_ports=source_ports,
                    target_ports=target_ports,
                )
        if target_ports and (closed or (remote and "/0" not in str(target))) and incident.kind != "model":
            yield Rule(action="drop", target=target, protocol=protocol, target_ports=target_ports)
        elif remote and incident.kind not in _SCANS:
            yield Rule(action="drop", target=target, protocol=protocol)


def _request_signatures(attack: pl.DataFrame, others: pl.DataFrame, incident: Incident) -> Iterator[Rule]:
    # A browser's user agent is someone's, even where the few bystanders on record have another.
    for agent in _leading(attack, "agent", 3):
        if not agent.startswith("Mozilla/") or len(others) >= 1000:
            yield Rule(action="drop", agent=agent)
    # Where the clients cannot be named, a path may go, but never the home page or the way that users log in.
    if incident.sources.hidden_by or _rotates(attack):
        posted = 2 * attack["posts"].sum() > attack["packets"].sum()
        for path in _leading(attack, "path", 3):
            if path != "/" and (incident.kind != "brute_force" or "xmlrpc" in path):
                yield Rule(action="drop", path=path, method="POST" if posted else None)


def _rotates(attack: pl.DataFrame) -> bool:
    """Whether most sources are gone again after a small part of the attack."""
    lives = attack.group_by("src").agg(_AMOUNT.sum(), life=pl.max("last") - pl.min("first"))
    whole = attack.select(pl.max("last") - pl.min("first")).item()
    return bool(_total(lives.filter(pl.col("life") < whole / 4)) > _total(lives) / 2)


def _blockable(
    attack: pl.DataFrame, others: pl.DataFrame, incident: Incident, spared: Sequence[addresses.Network]
) -> pl.Series:
    """The sources that are real, most harmful first.

    A finished handshake proves an address. Without one it could be forged to get its owner blocked, so it must
    have sent a good deal, and never have held a real conversation here.
    """
    if "path" in attack:
        real = pl.col("hidden_by").is_null().all() & pl.col("client_name").is_null().all()
        real &= ~addresses.within(_SRC.first(), addresses.PRIVATE[:3])
    else:
        proven = (pl.col("tcp") & pl.col("answered") & (pl.col("half_open") == 0)).any()
        real = ~pl.col("src_own").any() & (
            proven
            | ~pl.col("vouched").any()
            & (pl.sum("packets") >= (1 if incident.kind == "amplification" else 20))
        )
    sources = (
        attack.group_by("src")
        .agg(_AMOUNT.sum(), real=real, windows=pl.col("window").n_unique())
        .filter("real", ~addresses.within(_SRC, spared))
    )
    if incident.sources.forged:
        return sources["src"].clear()
    sources = sources.filter(cdns.names(sources["src"]).is_null()).sort(_AMOUNT, "src")
    # Those that add next to nothing, or pass through while the rest stay, are most likely ordinary clients.
    typical = _AMOUNT.filter(_AMOUNT.cum_sum() >= _AMOUNT.sum() / 2).min()
    doubtful = (_AMOUNT < 0.1 * typical) | (pl.col("windows") == 1) & (pl.median("windows") >= 3)
    sources = sources.filter(~doubtful | ((_AMOUNT * doubtful).cum_sum() > _BENEFIT_OF_DOUBT * _AMOUNT.sum()))
    if "tcp" in attack:
        sources = sources.filter(
            ~_SRC.is_in(others.filter("answered", "arrives")["src"].implode())
            | (_AMOUNT >= 0.2 * _AMOUNT.mean())
        )
    return sources.sort(_AMOUNT, "src", descending=(True, False))["src"].head(MAX_SOURCES)


def _source_rule(
    sources: pl.Series,
    others: pl.DataFrame,
    attack: pl.DataFrame,
    target: str | None,
    kind: str,
    spared: Sequence[addresses.Network],
) -> list[Rule]:
    if sources.is_empty():
        return []
    subnet = addresses.subnet(_SRC)
    kept_out = pl.col("src_own") | (
        pl.col("vouched") & ~pl.col("answered") if "answered" in attack else False
    )
    unlisted = pl.concat([others.select("src"), attack.filter(kept_out).select("src")])
    named = pl.DataFrame({"src": [addresses.number(net[0]) for net in spared]}, {"src": pl.UInt128})
    innocent = (
        pl.concat([unlisted.filter(~_SRC.is_in(sources.implode())), named])
        .select(subnet.unique())
        .to_series()
    )
    # An IPv6 host can take any address of its /64, and a /24 full of attackers is one rule and not many.
    whole = (~addresses.is_ipv4(_SRC) | (pl.len().over(subnet) >= 8)) & ~subnet.is_in(innocent.implode())
    blocks = (
        sources.to_frame()
        .select(low=pl.when(whole).then(subnet).otherwise(_SRC), whole=whole)
        .unique(maintain_order=True)
    )
    prefixes = [
        addresses.covering(low, low + 1) if whole else _prefix(addresses.text(low))
        for low, whole in blocks.iter_rows()
    ]
    if target is None or kind in _SCANS:
        return [
            Rule(
                action="drop",
                sources=prefixes,
                target=target if target and not target.endswith("/0") else None,
            )
        ]
    protocols = _leading(attack, "protocol", 1)
    ports = _leading(attack, "port") if protocols in ([TCP], [UDP]) else []
    narrow = _total(attack.filter(pl.col("port").is_in(ports))) >= 0.98 * _total(attack)
    return [
        Rule(
            action="drop",
            sources=prefixes,
            target=target,
            protocol=protocols[0] if narrow else None,
            target_ports=ports * narrow,
        )
    ]


def _softer(left: pl.DataFrame, others: pl.DataFrame, incident: Incident, target: str | None) -> Rule | None:
    """Where nothing can be dropped safely."""
    if "path" in left:
        paths = _leading(left, "path", 1)
        guessing = incident.kind == "brute_force"
        return Rule(
            action="limit",
            path=paths[0] if paths else None,
            method="POST" if guessing else None,
            per_second=0.1 if guessing or incident.kind == "cost_abuse" else 2,
        )
    protocols = _leading(left, "protocol", 1)
    if incident.kind in (*_SCANS, "model", "cost_abuse", "brute_force") or not protocols:
        return None
    rows = left.filter(protocol=protocols[0])
    ported = protocols[0] in (TCP, UDP)
    ports: dict[str, Any] = (
        {"source_ports": _leading(rows, "src_port")}
        if incident.kind == "amplification"
        else {"target_ports": _leading(rows, "port")}
    )
    rule = Rule(
        action="syn_cookies" if incident.kind == "syn_flood" else "limit",
        target=target,
        protocol=protocols[0],
        **(ports if ported else {}),
    )
    if rule.action == "limit":
        # Room for three times what others sent in their busiest minute.
        busiest = (
            others.filter(_matches(rule))
            .group_by("window")
            .agg((pl.col("packets") * pl.col("weight")).sum())["packets"]
            .max()
        )
        rule.per_second = max(100, round(3 * float(busiest or 0) / 60))  # type: ignore[arg-type]
    return rule


@lru_cache(maxsize=4)
def _from(sources: tuple[str, ...]) -> pl.Expr:
    """Each rule is measured several times, and parsing thousands of sources takes longer than that."""
    networks = addresses.networks(sources)
    hosts, subnets = (
        pl.Series(
            [addresses.number(net[0]) for net in networks if (net.num_addresses == 1) == one],
            dtype=pl.UInt128,
        )
        for one in (True, False)
    )
    return _SRC.is_in(hosts.implode()) | addresses.subnet(_SRC).is_in(subnets.implode())


def _matches(rule: Rule) -> pl.Expr:
    tests = [pl.lit(True)]
    if rule.sources:
        tests.append(_from(tuple(rule.sources)))
    if rule.target:
        tests.append(addresses.within(pl.col("dst"), addresses.networks([rule.target])))
    exact = {"protocol": rule.protocol, "path": rule.path, "agent": rule.agent}
    tests += [pl.col(name) == value for name, value in exact.items() if value is not None]
    tests += [
        pl.col(name).is_in(ports)
        for name, ports in (("src_port", rule.source_ports), ("port", rule.target_ports))
        if ports
    ]
    if rule.method:
        tests.append(pl.col("posts") > 0)
    return pl.all_horizontal(tests).fill_null(False) & _SRC.is_not_null()


def _collateral(rule: Rule, others: pl.DataFrame) -> float:
    count = (pl.col("conversations") * pl.col("weight")).sum()
    whole = others.select(count).item()
    return float(others.filter(_matches(rule)).select(count).item() / whole) if whole else 0


def _measured(rule: Rule, attack: pl.DataFrame, others: pl.DataFrame) -> Rule:
    matched = attack.filter(_matches(rule))
    if rule.sources:
        # A source seen in one sampled row stands for others that went unseen, which no list names.
        matched = matched.with_columns(
            amount=pl.when(pl.len().over("src") == 1).then(_AMOUNT / pl.col("weight")).otherwise(_AMOUNT)
        )
    stops = _total(matched) / _total(attack)
    return rule.model_copy(
        update={"stops": round(stops, 4), "collateral": round(_collateral(rule, others), 5)}
    )
