"""The firewalls that rules can be written for."""

from seawall.errors import SeawallError
from seawall.respond.firewalls import aws_nacl, aws_waf, azure_nsg, flowspec, gcp_armor, nftables, nginx
from seawall.respond.firewalls.declaration import Firewall

FIREWALLS = {
    "nftables": nftables.FIREWALL,
    "aws-nacl": aws_nacl.FIREWALL,
    "aws-waf": aws_waf.FIREWALL,
    "gcp-armor": gcp_armor.FIREWALL,
    "azure-nsg": azure_nsg.FIREWALL,
    "nginx": nginx.FIREWALL,
    "flowspec": flowspec.FIREWALL,
}


def named(name: str) -> Firewall:
    if name not in FIREWALLS:
        raise SeawallError(f"no firewall is called {name}; there are {', '.join(FIREWALLS)}")
    return FIREWALLS[name]
