import io
import statistics
import struct

import polars as pl
import pytest

import seawall
from seawall.inputs import Input
from seawall.sources import Options, Reading, capture
from seawall.sources.capture.meter import Meter, flows_of
from seawall.support.files import Stream
from tests.packets import ACK, FIN, PSH, RST, SYN, icmp, ip, pcap, session, tcp, udp

CLIENT, SERVER = ("10.0.0.1", 40000), ("10.0.0.2", 80)


@pytest.fixture
def flows(tmp_path):
    def flows(packets, **more):
        (tmp_path / "a.pcap").write_bytes(pcap(packets, **more))
        return seawall.read(tmp_path / "a.pcap")

    return flows


@pytest.mark.parametrize(
    ("client", "server", "header"), [(CLIENT, SERVER, 40), (("2001:db8::1", 40000), ("2001:db8::2", 80), 60)]
)
def test_one_connection_worked_out_by_hand(flows, client, server, header):
    packets = [
        (0.0, tcp(client, server, SYN, window=111)),
        (0.1, tcp(server, client, SYN | ACK, window=222)),
        (0.2, tcp(client, server, ACK, window=333)),
        (0.3, tcp(client, server, PSH | ACK, b"GET " + b"a" * 96)),
        (0.4, tcp(server, client, PSH | ACK, b"b" * 500, window=444)),
        (1.4, tcp(server, client, PSH | ACK, b"c" * 300)),
        (1.5, tcp(client, server, FIN | ACK)),
        (1.6, tcp(server, client, FIN | ACK, window=555)),
        (1.7, tcp(client, server, ACK)),
    ]
    (flow,) = flows(packets).to_dicts()
    expected = {
        "src": client[0], "dst": server[0], "src_port": 40000, "dst_port": 80, "protocol": 6,
        "packets": 5, "bytes": 5 * header + 100, "reply_packets": 4, "reply_bytes": 4 * header + 800,
        "payload": 100, "reply_payload": 800, "data_packets": 1, "reply_data_packets": 2,
        "tcp_flags": SYN | ACK | PSH | FIN, "reply_flags": SYN | ACK | PSH | FIN, "handshake": "done", "service": "http",
        "min_size": header, "max_size": header + 100, "reply_min_size": header, "reply_max_size": header + 500,
        "std_size": 40, "reply_std_size": statistics.pstdev([0, 500, 300, 0]),
        "max_gap": 1, "std_gap": statistics.pstdev([0.1] * 7 + [1]), "tcp_window": 111, "reply_window": 222,
        "opens": True, "fragment": False, "out_of_order": 0, "blocked": None, "icmp_type": None,
    }  # fmt: skip
    assert {name: flow[name] for name in expected} == pytest.approx(expected)
    assert (flow["end"] - flow["start"]).total_seconds() == 1.7


def test_direction_comes_from_the_handshake_when_its_answer_is_stored_first(flows):
    client, server = ("10.0.0.1", 5000), ("10.0.0.2", 50000)
    packets = [
        (0.1, tcp(server, client, SYN | ACK)),
        (0.1, tcp(client, server, SYN)),
        (0.2, tcp(client, server, ACK)),
    ]
    found = flows(packets).select("src", "packets", "reply_packets", "handshake", "out_of_order")
    assert found.rows() == [("10.0.0.1", 2, 1, "done", 1)]


@pytest.mark.parametrize(
    ("replies", "expected"), [([], "unanswered"), ([RST | ACK], "refused"), ([SYN | ACK], "unanswered")]
)
def test_handshakes_that_do_not_finish(flows, replies, expected):
    packets = [(0, tcp(CLIENT, SERVER, SYN)), *((0.1, tcp(SERVER, CLIENT, flags)) for flags in replies)]
    assert flows(packets)["handshake"].to_list() == [expected]


def test_a_reused_port_or_a_long_silence_starts_a_new_flow(flows):
    assert len(flows(session(0, CLIENT, SERVER) + session(5, CLIENT, SERVER))) == 2
    assert flows([(time, udp(CLIENT, SERVER)) for time in (0, 119, 240)])["packets"].to_list() == [2, 1]


def test_an_echo_and_its_reply_are_one_flow(flows):
    found = flows([(0, icmp("10.0.0.2", "10.0.0.1", 0)), (0.1, icmp("10.0.0.1", "10.0.0.2", 8))])
    assert found.select("src", "icmp_type", "src_port", "reply_packets").rows() == [("10.0.0.1", 8, None, 1)]


def test_later_fragments_join_their_first(flows):
    packets = [
        (0, udp(CLIENT, SERVER, b"a" * 1472, fragment=0x2000)),
        (0, ip(CLIENT[0], SERVER[0], 17, b"b" * 500, fragment=185)),
        (0, ip(CLIENT[0], SERVER[0], 17, b"b" * 300, fragment=185, identifier=2)),
    ]
    assert flows(packets).select("dst_port", "bytes", "fragment").rows() == [
        (80, 2020, True),
        (None, 320, True),
    ]


def test_bytes_are_those_on_the_wire_when_the_capture_is_shorter(flows):
    assert flows([(0, udp(CLIENT, SERVER, b"a" * 68, claimed=1480))])["bytes"].item() == 1500


def test_an_unsupported_link_type_is_named(flows):
    with pytest.raises(seawall.SeawallError, match=r"a\.pcap: unsupported link type 127"):
        flows([(0, b"\0" * 60)], link=127)


def test_a_capture_without_ip_gives_an_empty_table(run, tmp_path, flows):
    empty = flows([(0, b"\xff" * 12 + b"\x08\x06" + b"\0" * 28)], link=1)
    assert empty.is_empty()
    assert empty.schema == flows([(0, udp(CLIENT, SERVER))]).schema
    flows([(0, b"\xff" * 12 + b"\x08\x06" + b"\0" * 28)], link=1)
    assert "1 not IP" in run("flows", tmp_path / "a.pcap", "-o", tmp_path / "a.csv").stdout
    assert (tmp_path / "a.csv").read_text().splitlines() == [",".join(empty.columns)]


def test_slices_add_up_and_wait_for_a_handshake_across_the_second(tmp_path):
    packets = session(0.99, CLIENT, SERVER, step=0.02) + [
        (3 + n / 10, udp(CLIENT, SERVER)) for n in range(30)
    ]
    (tmp_path / "a.pcap").write_bytes(pcap(packets))
    slices = pl.concat(batch.records for batch in Reading(tmp_path / "a.pcap", Options(cuts=("slices",))))
    assert slices.filter(protocol=6)["handshake"].to_list() == ["done"]
    assert slices.filter(protocol=17).select("packets", "opens").rows() == [
        (10, True),
        (10, False),
        (10, False),
    ]


def test_a_flood_that_overfills_the_table_loses_nothing_and_spares_real_connections():
    flood = [(n / 1000, tcp((f"198.18.{n // 256}.{n % 256}", 1234), SERVER, SYN)) for n in range(5000)]
    real = session(0, CLIENT, SERVER)[:3] + [(n / 2, tcp(CLIENT, SERVER, ACK)) for n in range(1, 10)]
    stream = Stream(io.BytesIO(pcap(sorted(flood + real, key=lambda packet: packet[0]))))
    meter = Meter(sliced=False, batch_rows=100, capacity=256)
    batches = [flows for _, packets in capture.decoded(stream, Input("")) for flows in meter.add(packets)]
    flows = pl.concat(flows_of(it, sliced=False) for it in (*batches, *meter.finish()))
    assert len(flows) == 5001
    assert flows["packets"].sum() + flows["reply_packets"].sum() == 5012
    assert meter.evicted > 4000


def test_an_impossible_length_ends_the_capture_and_keeps_what_came_before(tmp_path):
    (tmp_path / "a.pcap").write_bytes(
        pcap([(0, udp(CLIENT, SERVER))]) + struct.pack("<IIII", 0, 0, 2**31, 60) + b"x" * 99
    )
    with pytest.warns(UserWarning, match=r"a\.pcap: damaged at byte 68"):
        assert len(seawall.read(tmp_path / "a.pcap")) == 1
