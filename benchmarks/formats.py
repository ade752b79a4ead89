"""Whole scans of every format, on one large file and on many small ones, and beside DuckDB and GoAccess.

Needs goaccess and time from Debian, and about 6 GB in the work folder.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import polars as pl
from isal import igzip
from measure import SEAWALL, best, header, row

from seawall.simulate import FORMATS
from seawall.simulate.connections import sessions, with_bytes
from seawall.simulate.network import WEB
from seawall.simulate.period import MORNING, Period
from seawall.sources import Options, Reading

DUCKDB = """
import sys, duckdb
print(duckdb.sql(f'''
    select count(*), sum(packets), sum(sources) from (
        select "end" // 60, dstaddr, sum(packets) as packets, sum(bytes), count(distinct srcaddr) as sources
        from read_csv('{sys.argv[1]}/*.gz', delim=' ', header=true, nullstr='-') group by all)
''').fetchall())
"""


def traffic(connections: int, part: int, seconds: int = 300) -> pl.DataFrame:
    """Clients from a pool of 50,000 on 200 servers, a few connections to a visit."""
    period = Period(np.random.default_rng(part), MORNING + part * seconds, seconds)
    at = period.times(connections / seconds)
    visit = np.arange(len(at)) // 3
    clients, servers = period.visitors(at, 50_000)[visit], WEB + period.rng.integers(0, 200, len(at))[visit]
    ends = (at, period.rng.lognormal(0, 1, len(at)).clip(0.1, 50), clients, servers, period.ports(at), 443)
    table = sessions(
        *ends, sent=period.sizes(at, 1500, 0.6), received=period.sizes(at, 9000, 1.2), turns=3, service="tls"
    )
    return with_bytes(table).with_columns(label=pl.lit("Benign"))


def written(folder: Path, name: str, files: int, connections: int, *, packed: bool = False) -> Path:
    if not folder.exists():
        folder.mkdir(parents=True)
        lot = min(files, 100)
        for part in range(0, files, lot):
            tables = (
                [traffic(connections, part + at) for at in range(lot)]
                if connections > 1000
                else traffic(connections * lot, part // lot).iter_slices(connections)
            )
            for at, table in enumerate(tables):
                path = folder / f"{part + at:05}"
                with path.open("wb") as file:
                    FORMATS[name][1](table, file)
                if packed:
                    path.with_suffix(".gz").write_bytes(igzip.compress(path.read_bytes(), 3))
                    path.unlink()
    return folder


def scan(folder: Path, name: str | None = None) -> tuple[float, float, int]:
    timing = best([*SEAWALL, "scan", folder, "--json", *(["--format", name] if name == "netflow" else [])])
    return (
        timing.seconds,
        timing.megabytes,
        sum(account["used"] for account in json.loads(timing.output)["inputs"]),
    )


def beside_peers(work: Path, python: str, access_log: Path) -> None:
    header("Input", "Records", "seawall s", "Peak MB", "Peer", "Peer s", "Times seawall")
    folder = written(work / "aws-15m", "aws-vpc", 60, 122_000, packed=True)
    seconds, megabytes, records = scan(folder)
    peer = best([python, "-c", DUCKDB, folder]).seconds
    row(
        "AWS, 60 gzip files",
        f"{records:,}",
        f"{seconds:.2f}",
        f"{megabytes:.0f}",
        "DuckDB",
        f"{peer:.2f}",
        f"{peer / seconds:.2f}",
    )
    log = work / "access.log"
    if not log.exists():
        text = igzip.decompress(access_log.read_bytes())
        # Copies in other years, so that the log is longer and no busier.
        log.write_bytes(b"".join(text.replace(b"/2024:", b"/%d:" % year) for year in range(2019, 2025)))
    seconds, megabytes, records = scan(log)
    peer = best(
        ["goaccess", log, "--log-format=COMBINED", "-o", work / "goaccess.json", "--no-progress"]
    ).seconds
    row(
        "nginx",
        f"{records:,}",
        f"{seconds:.2f}",
        f"{megabytes:.0f}",
        "GoAccess",
        f"{peer:.2f}",
        f"{peer / seconds:.2f}",
    )


def every_format(work: Path, names: list[str]) -> None:
    header("Format", "Records", "One file: scan s", "Read only, million/s", "10,000 files: scan s", "Peak MB")
    for name in names:
        large = written(work / f"{name}-large", name, 1, 100_000 if name == "pcap" else 1_000_000)
        small = written(work / f"{name}-small", name, 10_000, 10 if name == "pcap" else 100)
        (seconds, megabytes, records), (many_seconds, many_megabytes, _) = (
            scan(large, name),
            scan(small, name),
        )
        rate = records / min(reading_time(large, name) for _ in range(3)) / 1e6
        row(
            name,
            f"{records:,}",
            f"{seconds:.2f}",
            f"{rate:.1f}",
            f"{many_seconds:.2f}",
            f"{max(megabytes, many_megabytes):.0f}",
        )


def reading_time(folder: Path, name: str) -> float:
    began = time.perf_counter()
    for _ in Reading(folder, Options(format=name)):
        pass
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the inputs are kept between runs")
    parser.add_argument("--duckdb", metavar="PYTHON", help="an interpreter that has DuckDB installed")
    parser.add_argument("--access-log", type=Path, help="a gzipped nginx log from 2024, for the comparison")
    parser.add_argument("--formats", nargs="*", default=[name for name in FORMATS if name != "access-log"])
    arguments = parser.parse_args()
    if arguments.duckdb and arguments.access_log:
        beside_peers(arguments.folder, arguments.duckdb, arguments.access_log)
    every_format(arguments.folder, arguments.formats)


if __name__ == "__main__":
    main()
