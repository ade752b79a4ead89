"""Dated price lists, which a user's own file can override."""

from datetime import date
from pathlib import Path

from pydantic import NonNegativeFloat, PositiveFloat

from seawall.errors import SeawallError
from seawall.settings import Strict, read_toml, validated

_SHIPPED = Path(__file__).parent.parent / "data" / "prices"


class Prices(Strict):
    name: str
    as_of: date | None
    egress_gb: NonNegativeFloat
    nat_gb: NonNegativeFloat
    cdn_gb: NonNegativeFloat
    cdn_million_requests: NonNegativeFloat
    gateway_million_requests: NonNegativeFloat
    balancer_unit_hour: NonNegativeFloat
    unit_connections_per_s: PositiveFloat | None = None
    unit_gb: PositiveFloat
    instance_hour: NonNegativeFloat


def load(choice: str) -> Prices:
    """A provider's name, or a file that changes some prices of the provider that its `base` names."""
    shipped = {path.stem: path for path in _SHIPPED.glob("*.toml")}
    if choice.lower() in shipped:
        return validated(Prices, read_toml(shipped[choice.lower()]), choice)
    if not Path(choice).exists():
        raise SeawallError(
            f"no prices named {choice!r}; choose from {', '.join(sorted(shipped))}, or name a file"
        )
    own = read_toml(Path(choice))
    base = str(own.pop("base", "aws")).lower()
    if base not in shipped:
        raise SeawallError(f"{choice}: base must be one of {', '.join(sorted(shipped))}")
    return validated(
        Prices, read_toml(shipped[base]) | {"name": Path(choice).name, "as_of": None} | own, choice
    )
