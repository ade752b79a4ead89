"""What every live source has in common."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seawall.inputs import Input
from seawall.records import MINUTE, SECOND
from seawall.sources.reading import Batch

# How long after a record's end it can still arrive, by its format.
_LATENESS = {
    **dict.fromkeys(("pcap", "pcapng"), 2 * SECOND),
    **dict.fromkeys(("netflow", "ipfix", "access-log"), 90 * SECOND),
    **{"zeek": 7 * MINUTE, "suricata": 12 * MINUTE, "aws-vpc": 20 * MINUTE, "aws-cloudfront": 70 * MINUTE},
}


def lateness_of(format_name: str | None) -> int:
    return _LATENESS.get(format_name or "", 10 * MINUTE)


@dataclass(frozen=True)
class Delivery:
    batch: Batch
    source: str
    """A path, or an exporter's address."""
    lateness: int


class Feed:
    """`track` names the sources whose records are judged together."""

    track = ""

    def __init__(self, name: str) -> None:
        self.account = Input(name)
        self.shown = self.account.path
        self.heard: float | None = None
        self.ended = False

    def poll(self) -> Iterator[Delivery]:
        """What has come since the last call. It does not wait."""
        raise NotImplementedError

    def saved(self) -> Any:
        """What a restart needs, besides the account."""
        return None

    def restore(self, saved: Any) -> None:
        pass

    def close(self) -> None:
        pass

    def hear(self) -> None:
        self.heard = time.time()
