"""Seeded, labelled traffic for the demo, the tests and the benchmarks. It is only ever written to files."""

from pathlib import Path

from seawall.errors import SeawallError
from seawall.files import replacing
from seawall.simulate import capture, clouds, exporter, logs, scenarios

# Each format's file name and writer.
FORMATS = {
    "aws-vpc": ("vpc-flows.log", logs.write_aws),
    "azure": ("PT1H.json", clouds.write_azure),
    "gcp-vpc": ("vpc-flows.jsonl", clouds.write_gcp),
    "netflow": ("netflow.pcap", exporter.write_netflow),
    "ipfix": ("flows.ipfix", exporter.write_ipfix),
    "zeek": ("conn.log", logs.write_zeek),
    "pcap": ("traffic.pcap", capture.write_pcap),
}
LABELS = "labels.csv"


def write(scenario: str, format_name: str, folder: Path, seed: int = 0) -> list[Path]:
    """Write a scenario's traffic, then its labels, and return their paths in that order."""
    name = f"{format_name}-vpc" if format_name in ("aws", "gcp") else format_name
    if name not in FORMATS:
        raise SeawallError(f"unknown format {format_name!r}; choose from {', '.join(FORMATS)}")
    table = scenarios.traffic(scenario, seed)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SeawallError(f"cannot make the folder {folder}: {str(error.strerror).lower()}") from error
    file_name, writer = FORMATS[name]
    with replacing(folder / file_name) as scratch, scratch.open("wb") as file:
        writer(table, file)
    with replacing(folder / LABELS) as scratch:
        scenarios.truth(table).write_csv(scratch, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")
    return [folder / file_name, folder / LABELS]
