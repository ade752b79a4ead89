"""Seeded, labelled traffic for the demo, the tests and the benchmarks. It is only ever written to files."""

from pathlib import Path

from seawall.errors import SeawallError
from seawall.files import replacing
from seawall.simulate import capture, logs, scenarios

# Each format's file name and writer.
FORMATS = {
    "aws-vpc": ("vpc-flows.log", logs.write_aws),
    "zeek": ("conn.log", logs.write_zeek),
    "pcap": ("traffic.pcap", capture.write_pcap),
}
LABELS = "labels.csv"


def write(scenario: str, format_name: str, folder: Path, seed: int = 0) -> list[Path]:
    """Write a scenario's traffic, then its labels, and return their paths in that order."""
    name = "aws-vpc" if format_name == "aws" else format_name
    if name not in FORMATS:
        raise SeawallError(f"unknown format {format_name!r}; choose from {', '.join(FORMATS)}")
    table = scenarios.traffic(scenario, seed)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SeawallError(f"cannot make the folder {folder}: {str(error.strerror).lower()}") from error
    file_name, writer = FORMATS[name]
    with replacing(folder / file_name) as scratch, scratch.open("wb", buffering=0) as file:
        writer(table, file)
    with replacing(folder / LABELS) as scratch:
        scenarios.truth(table).write_csv(scratch, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")
    return [folder / file_name, folder / LABELS]
