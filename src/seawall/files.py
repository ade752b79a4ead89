"""Reading files whatever their compression, and writing them whole or not at all."""

import bz2
import io
import lzma
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from isal import igzip, isal_zlib

from seawall.errors import DamagedInputError, SeawallError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "-"

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": igzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zstd.ZstdError, isal_zlib.error)


class Stream:
    """The plain bytes of one input. All that precedes any damage is returned before the damage is raised."""

    def __init__(self, raw: io.BufferedIOBase) -> None:
        self._raw = raw
        self._ahead = b""
        self._damage: str | None = None

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or all that remain, without consuming them."""
        self._ahead = self.read(size) + self._ahead
        return self._ahead[:size]

    def read(self, size: int) -> bytes:
        buffer = bytearray(size)
        view = memoryview(buffer)
        return bytes(view[: self.readinto(view)])

    def readinto(self, buffer: memoryview) -> int:
        """Fill `buffer`. Only the end of the input, or damage, leaves it short."""
        filled = min(len(self._ahead), len(buffer))
        buffer[:filled] = self._ahead[:filled]
        self._ahead = self._ahead[filled:]
        while filled < len(buffer) and self._damage is None:
            try:
                count = self._raw.readinto1(buffer[filled:])
            except _READ_ERRORS as error:
                cut_off = isinstance(error, EOFError)
                self._damage = "the compressed data is cut off" if cut_off else f"cannot be read on: {error}"
                break
            if not count:
                break
            filled += count
        if self._damage and not filled:
            raise DamagedInputError(self._damage)
        return filled


@contextmanager
def open_input(path: str | Path) -> Iterator[Stream]:
    """Open a file, or standard input for `-`. Errors give the cause and leave the name to the caller."""
    with ExitStack() as stack:
        try:
            raw: Any = (
                sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(Path(path).open("rb"))
            )
            magic = raw.peek(6)
        except OSError as error:
            raise SeawallError((error.strerror or str(error)).lower()) from error
        for prefix, decompress in _DECOMPRESSORS.items():
            if magic.startswith(prefix):
                raw = stack.enter_context(decompress(raw))
        yield Stream(raw)


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block finishes."""
    # A device or pipe, such as /dev/stdout, is written through and never replaced.
    special = Path(path).exists() and not Path(path).is_file()
    target = Path(path) if special else Path(path).resolve()
    scratch = target if special else target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        scratch.open("ab").close()
        yield scratch
        if not special:
            scratch.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SeawallError(f"cannot write {path}: {(error.strerror or str(error)).lower()}") from error
    finally:
        if not special and scratch.exists():
            scratch.unlink()
