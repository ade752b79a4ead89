"""The table of formats, and how a file's content picks one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from seawall.errors import SeawallError
from seawall.files import Stream
from seawall.inputs import Input
from seawall.sources import aws, capture, zeek
from seawall.sources.capture import container
from seawall.sources.options import Cut, Options
from seawall.sources.readers import delimited, json_lines
from seawall.sources.readers.lines import Layout

HEAD_SIZE = 2**15


@dataclass(frozen=True)
class Binary:
    name: str
    matches: Callable[[bytes], bool]
    read: Callable[[Stream, Input, Options], Iterator[tuple[Cut, pl.DataFrame]]]


BINARY = (
    Binary("pcap", container.is_pcap, capture.flows),
    Binary("pcapng", container.is_pcapng, capture.flows),
)
DECLARED = (aws.VPC, zeek.CONN)
NAMES = tuple(dict.fromkeys(entry.name for entry in (*BINARY, *DECLARED)))


def recognise(head: bytes, options: Options) -> Binary | tuple[Layout, int]:
    """A binary format, or the layout of a text one with the number of lines above its rows."""
    if not head.strip():
        raise SeawallError("the file is empty")
    for binary in BINARY:
        if options.format in (None, binary.name) and binary.matches(head):
            return binary
    declarations = tuple(entry for entry in DECLARED if options.format in (None, entry.name))
    lines = head.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").split("\n")
    if len(head) == HEAD_SIZE and len(lines) > 1:
        lines.pop()
    for recognise_text in (json_lines.recognise, delimited.recognise):
        if found := recognise_text(lines, declarations, options):
            return found
    if options.format:
        raise SeawallError(f"not in the format {options.format}")
    raise SeawallError("not a capture or log of any known format")
