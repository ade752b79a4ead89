"""Whole scans of every format, on one large file and on many small ones, and beside DuckDB and GoAccess.

Needs goaccess and time from Debian, and about 6 GB in the work folder.
"""

import argparse
import json
import time
from pathlib import Path

from inputs import busy_day, written, years_of
from measure import SEAWALL, best, header, once, row

from seawall.simulate import FORMATS
from seawall.sources import Options, Reading

DUCKDB = """
import sys, duckdb
print(duckdb.sql(f'''
    select count(*), sum(packets), sum(sources) from (
        select "end" // 60, dstaddr, sum(packets) as packets, sum(bytes), count(distinct srcaddr) as sources
        from read_csv('{sys.argv[1]}/*.gz', delim=' ', header=true, nullstr='-') group by all)
''').fetchall())
"""


def scan(folder: Path, name: str | None = None) -> tuple[float, float, int]:
    timing = best([*SEAWALL, "scan", folder, "--json", *(["--format", name] if name == "netflow" else [])])
    return (
        timing.seconds,
        timing.megabytes,
        sum(account["used"] for account in json.loads(timing.output)["inputs"]),
    )


def beside_peers(work: Path, python: str, access_log: Path) -> None:
    header("Input", "Records", "seawall s", "Peak MB", "Peer", "Peer s", "Times seawall")
    folder = busy_day(work)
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
    log = years_of(access_log, work / "access.log", 6)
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


def at_ten_times(work: Path, access_log: Path) -> None:
    header("Input", "Records", "Seconds", "Peak MB")
    for name, path in {
        "AWS, one gzip file": busy_day(work, joined=True),
        "AWS, 600 gzip files": busy_day(work, 10),
        "nginx": years_of(access_log, work / "access-54.log", 54),
    }.items():
        timing = once([*SEAWALL, "scan", path, "--json"])
        records = sum(account["used"] for account in json.loads(timing.output)["inputs"])
        row(name, f"{records:,}", f"{timing.seconds:.1f}", f"{timing.megabytes:,.0f}")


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
    parser.add_argument("--large", action="store_true", help="also ten times as much, which needs 25 GB")
    parser.add_argument("--formats", nargs="*", default=list(FORMATS))
    arguments = parser.parse_args()
    if arguments.duckdb and arguments.access_log:
        beside_peers(arguments.folder, arguments.duckdb, arguments.access_log)
    if arguments.large and arguments.access_log:
        at_ten_times(arguments.folder, arguments.access_log)
    every_format(arguments.folder, arguments.formats)


if __name__ == "__main__":
    main()
