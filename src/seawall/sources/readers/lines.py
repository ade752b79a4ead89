"""Text cut into pieces of whole lines, which parse independently of each other."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from seawall.errors import DamagedInputError
from seawall.kernels import bytewise
from seawall.kernels.compiled import loop
from seawall.sources.declaration import Declaration
from seawall.support.files import Stream

MAX_LINE = 2**20
MAX_NESTING = 64
MAX_TITLE_LINES = 30


@dataclass(frozen=True)
class Layout:
    """How one file spells a declaration's records. Files with equal layouts are parsed together."""

    declaration: Declaration
    date_order: str | None

    def rows(self, data: bytewise.Text, lines: int) -> pl.DataFrame:
        """A row for each line: the fields that the file has, and `skip`."""
        raise NotImplementedError

    def next_header(self, data: bytes, start: int) -> "tuple[int, int, Layout] | None":
        """Where a further header begins and ends, as in files joined end to end, and the layout after it."""
        return None


@dataclass(frozen=True)
class Piece:
    layout: Layout
    data: bytes
    first_line: int
    lines: int


class BrokenLineError(DamagedInputError):
    """The text breaks inside a line, which is lost."""


def pieces(stream: Stream, layout: Layout, header_lines: int, size: int) -> Iterator[Piece]:
    line = 1
    for data in whole_lines(stream, size):
        at = len(codecs.BOM_UTF8) if line == 1 and data.startswith(codecs.BOM_UTF8) else 0
        while line <= header_lines and at < len(data):
            at, line = data.index(b"\n", at) + 1, line + 1
        while at < len(data):
            end, after, following = layout.next_header(data, at) or (len(data), len(data), layout)
            lines = occurrences(memoryview(data)[at:end], "\n")
            if lines:
                yield Piece(layout, data[at:end], line, lines)
            at, line, layout = after, line + lines + (after > end), following


def whole_lines(stream: Stream, size: int, longest: int = MAX_LINE) -> Iterator[bytes]:
    rest, position = b"", 0
    try:
        while block := stream.read(size):
            end = block.rfind(b"\n") + 1
            if end:
                yield b"".join((rest, memoryview(block)[:end]))
            rest, position = block[end:] if end else rest + block, position + len(block)
            if len(rest) > longest:
                raise DamagedInputError(
                    f"the line at byte {position - len(rest):,} is longer than {longest >> 20} MiB"
                )
    except DamagedInputError as damage:
        if rest:
            raise BrokenLineError(str(damage)) from damage
        raise
    if rest:
        yield rest + b"\n"


def occurrences(data: bytes | memoryview, character: str) -> int:
    return _count(np.frombuffer(data, np.uint8), ord(character))


def find(data: bytes, word: bytes, start: int) -> int:
    """As `bytes.find`, but ten times as fast, and other threads run meanwhile."""
    return data.find(word, bytewise.skip_to(np.frombuffer(data, np.uint8), start, bytewise.padded(word)))


@loop
def _count(data: Any, byte: int) -> int:
    found = 0
    # Short runs, so that the count fits a byte and LLVM can compare a whole register at once.
    for start in range(0, len(data), 128):
        part, run = data[start : start + 128], np.uint8(0)
        for at in range(len(part)):
            run = np.uint8(run + np.uint8(part[at] == np.uint8(byte)))
        found += int(run)
    return found


def as_series(lines: bytes | bytewise.Text) -> pl.Series:
    """Files joined end to end leave their byte-order marks in the middle."""
    data = bytes(lines)
    text = data if data.isascii() else data.decode(errors="replace").replace("\ufeff", "").encode()
    # Behind an empty line, no text can pass for the start of a compressed file.
    return pl.read_lines(b"\n" + text).to_series()[1:]


def as_bytes(lines: pl.Series) -> bytes:
    joined: bytes = lines.str.join("\n").cast(pl.Binary).item()
    return joined + b"\n"
