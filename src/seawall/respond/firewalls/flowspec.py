"""BGP FlowSpec routes, as commands for ExaBGP's API."""

import math
from collections.abc import Iterator, Sequence

from seawall import cdns
from seawall.addresses import Network
from seawall.records import ICMP, TCP, UDP
from seawall.respond.blocks import Block, Spared
from seawall.respond.firewalls.declaration import Firewall, Packets
from seawall.respond.prefixes import Ranges, of_family
from seawall.results import Rule

_QUIC = 443
# DNS, NTP and its tunnels.
_CLOUDFLARE_SERVICES = (53, 123, 7844)


def _objection(block: Block) -> str | None:
    if not block.target:
        return "a peer rejects a route that has no destination"
    if block.rule.action == "limit" and block.sources:
        return "each source would get the whole rate"
    return None


def _route(block: Block, source: Network | None, action: str) -> str:
    assert block.target
    rule = block.rule
    match = [f"destination {block.target}", *([f"source {source}"] if source else [])]
    if rule.protocol is not None:
        match.append(f"{'protocol' if block.target.version == 4 else 'next-header'} ={rule.protocol}")
    # Echoes alone: other types carry path MTU and neighbour discovery.
    echoes = ([0, 8] if rule.protocol == ICMP else [128, 129]) if block.icmp else []
    lists = {"source-port": rule.source_ports, "destination-port": rule.target_ports, "icmp-type": echoes}
    for name, values in lists.items():
        if values:
            match.append(f"{name} [ {' '.join(f'={value}' for value in sorted(set(values)))} ]")
    return f"announce flow route {{ match {{ {'; '.join(match)}; }} then {{ {action}; }} }}"


def _accepted(block: Block, spared: Spared) -> list[Network]:
    """The spared senders that a signature could match. Localhost and link-local addresses cross no router."""
    if block.sources or not block.target:
        return []
    published = (net for name, nets in cdns.ranges().items() if _may_send(name, block.rule) for net in nets)
    return of_family(Ranges([*spared.declared, *published]), block.target.version)


def _may_send(cdn: str, rule: Rule) -> bool:
    if rule.protocol in (None, TCP):
        return True
    # The others send only TCP and QUIC. Cloudflare also pings, tunnels, and relays UDP to any port.
    if rule.source_ports:
        return bool({_QUIC, *(_CLOUDFLARE_SERVICES if cdn == "Cloudflare" else ())} & {*rule.source_ports})
    return cdn == "Cloudflare" or (rule.protocol == UDP and _QUIC in (rule.target_ports or [_QUIC]))


def _routes(block: Block, spared: Spared) -> Iterator[str]:
    # Routers try a route that names a source before one that does not (RFC 8955, section 5.1).
    yield from (_route(block, source, "accept") for source in _accepted(block, spared))
    rate = math.ceil(block.rule.per_second or 1)
    action = f"rate-limit {rate} packets" if block.rule.action == "limit" else "discard"
    yield from (_route(block, source, action) for source in block.sources or [None])


def _remarks(blocks: Sequence[Block]) -> list[str]:
    return [
        f"routers keep no state: replies that {block.target} asked for from those UDP ports are dropped too, "
        "unless their servers are given with --allow"
        for block in blocks
        if block.rule.protocol == UDP and block.rule.source_ports and not block.sources
    ]


FIREWALL = Firewall(
    sight=Packets(),
    objection=_objection,
    limits={"rules": 1000},
    cost=lambda block, spared: {"rules": len(block.sources) or len(_accepted(block, spared)) + 1},
    render=lambda blocks, spared: "\n".join(route for block in blocks for route in _routes(block, spared)),
    remarks=_remarks,
)
