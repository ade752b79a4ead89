import subprocess
from collections import Counter

import pytest

import seawall

_FIELDS = ("frame.protocols", "ip.src", "ip.len", "ipv6.src", "ipv6.plen")


def sent_by_tshark(tshark, path):
    """Packets and bytes by sender, from each frame's innermost IP header outside an ICMP quotation."""
    options = ["-o", "ip.defragment:FALSE", "-o", "ipv6.defragment:FALSE", "-T", "fields"]
    command = [tshark, "-n", "-r", path, *options, *(word for field in _FIELDS for word in ("-e", field))]
    packets, octets = Counter(), Counter()
    for line in subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines():
        protocols, *values = line.split("\t")
        layers = protocols.split(":icmp")[0].split(":teredo")[0].split(":")
        if headers := [layer for layer in layers if layer in ("ip", "ipv6")]:
            six = headers[-1] == "ipv6"
            source, length = (
                value.split(",")[headers.count(headers[-1]) - 1] for value in values[2 * six :][:2]
            )
            packets[source] += 1
            octets[source] += int(length) + 40 * six
    return packets, octets


@pytest.mark.parametrize("folder", ["linktypes", "benign"])
def test_packets_and_bytes_agree_with_tshark(data, program, folder):
    paths = sorted((data / "captures" / folder).glob("*.pcap*"))
    assert len(paths) > 30
    for path in paths:
        packets, octets = Counter(), Counter()
        for flow in seawall.read(path).iter_rows(named=True):
            packets += Counter({flow["src"]: flow["packets"]}) + Counter({flow["dst"]: flow["reply_packets"]})
            octets += Counter({flow["src"]: flow["bytes"]}) + Counter({flow["dst"]: flow["reply_bytes"]})
        assert (packets, octets) == sent_by_tshark(program("tshark"), path), path.name


def test_pcapng_times_agree_with_tshark(data, program):
    for path in sorted((data / "captures").glob("[al]*/*.pcapng")):
        command = [
            program("tshark"),
            "-n",
            "-r",
            path,
            "-Y",
            "ip or ipv6",
            "-T",
            "fields",
            "-e",
            "frame.time_epoch",
        ]
        times = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        assert seawall.read(path)["end"].max().timestamp() == pytest.approx(
            max(map(float, times)), abs=2e-6
        ), path.name
