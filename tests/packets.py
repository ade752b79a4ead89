"""Hand-built packets and captures, written without any of the package's code."""

import ipaddress
import struct

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
EPOCH = 1_700_000_000


def ip(src, dst, protocol, body, *, claimed=None, fragment=0, identifier=1):
    src, dst = ipaddress.ip_address(src), ipaddress.ip_address(dst)
    length = len(body) if claimed is None else claimed
    if src.version == 6:
        return struct.pack(">IHBB", 6 << 28, length, protocol, 64) + src.packed + dst.packed + body
    header = struct.pack(">BBHHHBBH", 0x45, 0, 20 + length, identifier, fragment, 64, protocol, 0)
    return header + src.packed + dst.packed + body


def tcp(src, dst, flags, payload=b"", *, sequence=1, window=1000):
    header = struct.pack(">HHIIBBHHH", src[1], dst[1], sequence, 0, 5 << 4, flags, window, 0, 0)
    return ip(src[0], dst[0], 6, header + payload)


def udp(src, dst, payload=b"", **more):
    return ip(src[0], dst[0], 17, struct.pack(">HHHH", src[1], dst[1], 8 + len(payload), 0) + payload, **more)


def icmp(src, dst, kind, payload=b"\0" * 32):
    return ip(src, dst, 58 if ":" in src else 1, bytes([kind, 0, 0, 0, 0, 0, 0, 0]) + payload)


def pcap(packets, link=101):
    """`packets` are (seconds after EPOCH, bytes) pairs. The default link type is raw IP."""
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link)]
    for time, packet in packets:
        seconds, microseconds = divmod(round(time * 1e6), 10**6)
        parts += [struct.pack("<IIII", EPOCH + seconds, microseconds, len(packet), len(packet)), packet]
    return b"".join(parts)


def session(time, client, server, request=b"x" * 100, reply=b"y" * 1000, step=0.01):
    """A complete TCP connection with one exchange."""
    steps = [
        (client, server, SYN, b""),
        (server, client, SYN | ACK, b""),
        (client, server, ACK, b""),
        (client, server, PSH | ACK, request),
        (server, client, PSH | ACK, reply),
        (client, server, FIN | ACK, b""),
        (server, client, FIN | ACK, b""),
    ]
    return [(time + step * n, tcp(*packet, sequence=int(time * 1000))) for n, packet in enumerate(steps)]
