"""Capture to flows, whole commands: seawall beside softflowd, nfpcapd and NFStream.

Needs softflowd, nfdump and time from Debian, and about 3 GB in the work folder.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import SEAWALL, best, header, row

from seawall.simulate.capture import write_pcap
from seawall.simulate.connections import openings, sessions
from seawall.simulate.network import WEB
from seawall.simulate.period import MORNING, Period

NFSTREAM = (
    "import sys, nfstream; nfstream.NFStreamer(source=sys.argv[1], n_dissections=0).to_csv(sys.argv[2])"
)


def ordinary(packets: int) -> pl.DataFrame:
    """Ten minutes of web traffic, about 70 packets to a connection."""
    period = Period(np.random.default_rng(0), MORNING, 600)
    at = period.times(packets / 50 / period.seconds)
    servers = WEB + period.rng.integers(0, 200, len(at))
    ends = (
        at,
        period.rng.lognormal(1, 1, len(at)).clip(0.1, 100),
        period.visitors(at),
        servers,
        period.ports(at),
        443,
    )
    table = sessions(*ends, sent=period.sizes(at, 1500, 0.6), received=period.sizes(at, 28_000, 1.2), turns=3)
    return table.filter((pl.col("packets") + pl.col("reply_packets")).cum_sum() <= packets)


def forged(packets: int) -> pl.DataFrame:
    period = Period(np.random.default_rng(0), MORNING, 10)
    at = period.times(packets / period.seconds)
    return openings(at, 0, period.strangers(at), WEB, period.ports(at), 80, shape="silent")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the captures are kept between runs")
    parser.add_argument("--nfstream", metavar="PYTHON", help="an interpreter that has NFStream installed")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    header("Capture", "Command", "Seconds", "Million packets/s", "Peak MB", "Times `seawall flows`")
    for make, packets in ((ordinary, 30_000_000), (forged, 3_000_000)):
        path = arguments.folder / f"{make.__name__}.pcap"
        if not path.exists():
            with path.open("wb") as file:
                write_pcap(make(packets), file)
        with tempfile.TemporaryDirectory(dir=arguments.folder) as out:
            commands = {
                "seawall flows": [*SEAWALL, "flows", path, "-o", f"{out}/flows.parquet"],
                "seawall scan": [*SEAWALL, "scan", path],
                # With no collector, softflowd is spared the work of exporting.
                "softflowd": (softflowd := ["softflowd", "-d", "-r", path, "-c", "none", "-p", f"{out}/pid"]),
                "softflowd -m 65536": [*softflowd, "-m", 65536],
                "nfpcapd": ["nfpcapd", "-r", path, "-w", out],
            }
            if arguments.nfstream:
                commands["NFStream"] = [arguments.nfstream, "-c", NFSTREAM, path, f"{out}/flows.csv"]
            ours = None
            for name, command in commands.items():
                timing = best(command)
                ours = ours or timing
                figures = (
                    f"{timing.seconds:.2f}",
                    f"{packets / timing.seconds / 1e6:.2f}",
                    f"{timing.megabytes:.0f}",
                )
                row(
                    f"{packets // 10**6}M {make.__name__}",
                    name,
                    *figures,
                    f"{timing.seconds / ours.seconds:.1f}",
                )


if __name__ == "__main__":
    main()
