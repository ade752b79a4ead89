"""The pcap and pcapng file formats: where each frame lies, its time and its link type."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seawall.errors import DamagedInputError
from seawall.kernels.compiled import loop
from seawall.records import LATEST_TIME, SECOND
from seawall.sources.capture.wire import word
from seawall.support.files import Stream

FRAME = np.dtype([("time", "i8"), ("at", "i8"), ("size", "i8"), ("wire_size", "i8"), ("link", "i8")])
_INTERFACE = np.dtype([("link", "i8"), ("snap", "i8"), ("ticks_per_second", "i8"), ("offset", "i8")])

MAX_PACKET = 2**20
MAX_BLOCK = 2**24
MAX_INTERFACES = 2**16

# Magic number: (ticks per second, size of a record's header). The last is Alexey Kuznetzov's variant.
_PCAP_MAGICS = {0xA1B2C3D4: (10**6, 16), 0xA1B23C4D: (10**9, 16), 0xA1B2CD34: (10**6, 24)}
_SECTION, _INTERFACE_BLOCK, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_BYTE_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}
_TIME_RESOLUTION, _TIME_OFFSET = 9, 14

# Why a walk stopped.
_NEEDS_MORE, _BAD_LENGTH, _BAD_INTERFACE, _DESCRIPTION = range(4)
_DAMAGE = {
    _BAD_LENGTH: "a record has an impossible length",
    _BAD_INTERFACE: "a packet names no known interface",
}


def is_pcap(head: bytes) -> bool:
    return (
        int.from_bytes(head[:4], "big") in _PCAP_MAGICS or int.from_bytes(head[:4], "little") in _PCAP_MAGICS
    )


def is_pcapng(head: bytes) -> bool:
    return int.from_bytes(head[:4]) == _SECTION and head[8:12] in _BYTE_ORDERS


class BrokenRecordError(DamagedInputError):
    """The capture breaks inside a record, which is lost."""


def frames(stream: Stream, read_size: int) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.void]]]:
    """Yield a buffer and the frames in it. Both are overwritten by the next step."""
    container = _Pcapng() if is_pcapng(stream.peek(12)) else _Pcap(stream)
    data = np.empty(MAX_BLOCK + read_size, np.uint8)
    found = np.empty(read_size // 16 + 2, FRAME)
    held, position = 0, container.header_size
    while count := stream.readinto(data[held : held + read_size].data):
        held += count
        at, size, damage = container.walk(data[:held], found)
        yield data[:held], found[:size]
        position += at
        if damage:
            raise BrokenRecordError(f"damaged at byte {position:,}: {damage}")
        data[: held - at] = data[at:held]
        held -= at
    if held:
        raise BrokenRecordError(f"cut off in the record that starts at byte {position:,}")


class _Pcap:
    header_size = 24

    def __init__(self, stream: Stream) -> None:
        header = stream.read(self.header_size)
        while len(header) < self.header_size and (more := stream.read(self.header_size - len(header))):
            header += more
        if len(header) < self.header_size:
            raise DamagedInputError("cut off in the file header")
        self._big = int.from_bytes(header[:4], "big") in _PCAP_MAGICS
        magic, link = struct.unpack((">" if self._big else "<") + "I16xI", header)
        self._ticks, self._record_header = _PCAP_MAGICS[magic]
        self._link = link & 0xFFFF

    def walk(self, data: NDArray[np.uint8], found: NDArray[np.void]) -> tuple[int, int, str | None]:
        at, size, stop = _walk_pcap(data, self._big, self._ticks, self._record_header, self._link, found)
        return at, size, _DAMAGE.get(stop)


class _Pcapng:
    header_size = 0

    def __init__(self) -> None:
        self._order = "<"
        self._interfaces = np.zeros(MAX_INTERFACES, _INTERFACE)
        self._known = 0
        self._clock = np.zeros(1, np.int64)

    def walk(self, data: NDArray[np.uint8], found: NDArray[np.void]) -> tuple[int, int, str | None]:
        at = size = 0
        while True:
            interfaces = self._interfaces[: self._known]
            at, size, stop = _walk_pcapng(data, at, self._order == ">", interfaces, self._clock, found, size)
            if stop != _DESCRIPTION:
                return at, size, _DAMAGE.get(stop)
            (length,) = struct.unpack_from(self._order + "I", data.data, at + 4)
            if int.from_bytes(data[at : at + 4].data) == _SECTION:
                self._order, self._known = _BYTE_ORDERS.get(data[at + 8 : at + 12].tobytes(), self._order), 0
                (length,) = struct.unpack_from(self._order + "I", data.data, at + 4)
            elif self._known == MAX_INTERFACES:
                return at, size, f"it describes over {MAX_INTERFACES:,} interfaces"
            elif not self._add_interface(data[at + 8 : at + length - 4].tobytes()):
                return at, size, "an interface's description is unreadable"
            at += length

    def _add_interface(self, body: bytes) -> bool:
        ticks, offset, at = 10**6, 0, 8
        try:
            link, snap = struct.unpack_from(self._order + "H2xI", body)
            while at + 4 <= len(body):
                code, length = struct.unpack_from(self._order + "HH", body, at)
                if code == _TIME_RESOLUTION:
                    ticks = (2 if body[at + 4] & 0x80 else 10) ** (body[at + 4] & 0x7F)
                elif code == _TIME_OFFSET:
                    (offset,) = struct.unpack_from(self._order + "q", body, at + 4)
                at += 4 + length + -length % 4
            self._interfaces[self._known] = (link, snap, ticks, offset)
        except (struct.error, IndexError, OverflowError):
            return False
        self._known += 1
        return True


@loop
def _walk_pcap(data: Any, big: bool, ticks: int, header: int, link: int, found: Any) -> tuple[int, int, int]:
    at = count = 0
    while at + header <= len(data):
        size = word(data, at + 8, big)
        if size > MAX_PACKET:
            return at, count, _BAD_LENGTH
        if at + header + size > len(data):
            break
        fraction = word(data, at + 4, big)
        frame = found[count]
        frame.time = word(data, at, big) * SECOND + (fraction if ticks == SECOND else fraction // 1000)
        frame.at, frame.size, frame.wire_size, frame.link = at + header, size, word(data, at + 12, big), link
        at, count = at + header + size, count + 1
    return at, count, _NEEDS_MORE


@loop
def _microseconds(high: int, low: int, interface: Any) -> int:
    ticks, per_second = high << 32 | low, interface.ticks_per_second
    seconds = ticks // per_second
    if (
        ticks < 0
        or seconds > LATEST_TIME // SECOND
        or not abs(float(interface.offset)) * SECOND < LATEST_TIME
    ):
        return -1
    rest = ticks - seconds * per_second
    fraction = rest * SECOND // per_second if per_second < 2**43 else rest // (per_second // SECOND)
    return int((seconds + interface.offset) * SECOND + fraction)


@loop
def _walk_pcapng(
    data: Any, at: int, big: bool, interfaces: Any, clock: Any, found: Any, count: int
) -> tuple[int, int, int]:
    while at + 12 <= len(data):
        kind = word(data, at, big)
        length = word(data, at + 4, data[at + 8] == 0x1A if kind == _SECTION else big)
        if length < 12 or length % 4 or length > MAX_BLOCK:
            return at, count, _BAD_LENGTH
        if at + length > len(data):
            break
        if kind in (_SECTION, _INTERFACE_BLOCK):
            return at, count, _DESCRIPTION
        if kind in (_PACKET, _OLD_PACKET, _SIMPLE_PACKET):
            header = 12 if kind == _SIMPLE_PACKET else 28
            room = length - header - 4
            if room < 0:
                return at, count, _BAD_LENGTH
            index = 0 if kind == _SIMPLE_PACKET else word(data, at + 8, big)
            if kind == _OLD_PACKET:
                index = index >> 16 if big else index & 0xFFFF
            if index >= len(interfaces):
                return at, count, _BAD_INTERFACE
            interface, wire_size = interfaces[index], word(data, at + header - 4, big)
            if kind == _SIMPLE_PACKET:
                # It has no time, so it takes that of the packet before it.
                size = min(wire_size, room, interface.snap if interface.snap else room)
            else:
                size = word(data, at + 20, big)
                clock[0] = _microseconds(word(data, at + 12, big), word(data, at + 16, big), interface)
            if size > room:
                return at, count, _BAD_LENGTH
            frame = found[count]
            frame.time, frame.link = clock[0], interface.link
            frame.at, frame.size, frame.wire_size = at + header, size, wire_size
            count += 1
        at += length
    return at, count, _NEEDS_MORE
