"""Files, folders and bucket prefixes, followed as they grow and through their rotation.

A file is known by how it begins, not by its name or inode. Renamed, compressed or behind a repointed link, it
carries on where it was; cut short and written anew, it is a new file.
"""

import glob
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any

from seawall.errors import DamagedInputError, SeawallError, cause
from seawall.inputs import Input, gist, in_unicode
from seawall.records import LATEST_TIME, SECOND
from seawall.results import moment
from seawall.service.feeds import Delivery, Feed, lateness_of
from seawall.sources import Options, Reading, buckets, formats, places
from seawall.sources.readers.lines import MAX_LINE
from seawall.support.console import tell
from seawall.support.files import Chunks, Stream

_KNOWN_BY, _INDEXED_BY = 4096, 256
_BUCKET_SECONDS, _BUCKET_LOOKBACK, _FORGET_SECONDS = 20, 86_400, 35 * 86_400
_FILES_AT_ONCE, _RELISTED, _MOST_TOLD = 64, 5000, 100
_PATIENCE_SECONDS = 2


@dataclass
class Mark:
    """How far a file was read: in bytes of plain text, in records, or for a capture in time."""

    known_by: int = 0
    digest: str = ""
    position: int = 0
    touched: float = 0
    path: str = ""


@dataclass
class Marks:
    began: float = field(default_factory=time.time)
    by_start: dict[str, list[Mark]] = field(default_factory=dict)
    versions: dict[str, list[int]] = field(default_factory=dict)
    """The size and time of change of each path when it was last read."""

    def find(self, head: bytes) -> Mark | None:
        candidates = (*self.by_start.get(_digest(head[:_INDEXED_BY]), ()), *self.by_start.get("", ()))
        return max(
            (it for it in candidates if it.digest == _digest(head[: it.known_by])),
            key=lambda it: it.known_by,
            default=None,
        )

    def move(self, mark: Mark | None, head: bytes, known_by: int, position: int, path: str) -> None:
        for marks in (self.by_start.get(key, []) for key in ("", _digest(head[:_INDEXED_BY]))):
            marks[:] = [other for other in marks if other is not mark]
        known_by = min(known_by, _KNOWN_BY, len(head))
        if known_by:
            key = _digest(head[:_INDEXED_BY]) if known_by >= _INDEXED_BY else ""
            self.by_start.setdefault(key, []).append(
                Mark(known_by, _digest(head[:known_by]), position, time.time(), path)
            )


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


@dataclass
class _Tail(places.File):
    """A text file's header, then its whole lines from where it was last read."""

    whole: places.File | None = None
    marks: Marks | None = None
    header_lines: int = 0

    @contextmanager
    def open(self) -> Iterator[Stream]:
        assert self.whole
        with self.whole.open() as stream:
            yield Stream(Chunks(self._lines(stream)))

    def _lines(self, stream: Stream) -> Iterator[bytes]:
        assert self.marks
        head = stream.peek(formats.HEAD_SIZE)
        mark = self.marks.find(head)
        position, rest = mark.position if mark else 0, b""
        header = b"".join(head.splitlines(keepends=True)[: self.header_lines])
        if position:
            position = max(position, len(header))
            yield header
        # A compressed file that breaks off is most likely still being written, and is read again when it grows.
        with suppress(DamagedInputError):
            stream.skip(position)
            while block := stream.read(2**22):
                end = len(block) if len(rest) > MAX_LINE else block.rfind(b"\n") + 1
                lines, rest = (rest + block[:end], block[end:]) if end else (b"", rest + block)
                position += len(lines)
                yield lines
            if rest and (stream.compressed or buckets.is_url(self.path)):
                position += len(rest)
                yield rest
        self.marks.move(mark, head, position, position, self.path)


class StoppedEarlyError(Exception):
    """Nothing may be saved after this: judging half of a backlog would close windows that the rest belongs to."""


class Followed(Feed):
    track = "files"

    def __init__(self, place: str, marks: Marks, options: Options, stopping: Event) -> None:
        super().__init__(place)
        self._place, self._marks, self._options, self._stopping = place, marks, options, stopping
        self._next_listing = self._began = 0.0
        self._period = options.period
        self._told: set[str] = set()
        self._lateness = 0
        self._inode: int | None = None
        self._renamed: list[str] = []
        if not self._listing():
            tell(f"{place}: nothing is there yet")

    def poll(self) -> Iterator[Delivery]:
        began = self._began = time.monotonic()
        if began < self._next_listing:
            return
        try:
            files, self.account.error = self._listing(), None
        except (SeawallError, OSError) as error:
            problem = f"{self.shown}: {cause(error)}" if isinstance(error, OSError) else str(error)
            if problem != self.account.error:
                tell(problem)
            files, self.account.error = [], problem
        remote = buckets.is_url(self._place)
        self._next_listing = time.monotonic() + (
            _BUCKET_SECONDS if remote else 10 * (time.monotonic() - began)
        )
        changed = (file for file in files if self._marks.versions.get(file.path) != [file.size, file.changed])
        while some := list(islice(changed, _FILES_AT_ONCE)):
            yield from self._read(list(places.fetched_ahead(some, keep=True)))
        if self.account.notes and not self.account.used:
            self.account.error = self.account.error or self.account.notes[-1]
        if remote and len(files) > _RELISTED:
            self._period = (int(time.time() - _BUCKET_LOOKBACK) * SECOND, LATEST_TIME + 1)

    def _listing(self) -> list[places.File]:
        """In the order in which they were written. A file that is named brings the copies rotated out of it."""
        if buckets.is_url(self._place):
            return places.expand(self._place, self._period)
        if not (
            glob.has_magic(self._place) or Path(self._place).exists() or Path(self._place).parent.is_dir()
        ):
            raise SeawallError(f"{self._place}: no such file or folder")
        files = []
        rotated = (
            [] if Path(self._place).is_dir() else [f"{glob.escape(self._place)}[.-]*", *self._former_names()]
        )
        for place in (*rotated, self._place):
            with suppress(SeawallError):
                files += [
                    it
                    for it in places.expand(place, self._period)
                    if place == self._place or it.changed > self._marks.began * 1e9 or self._was_read(it)
                ]
        return sorted({file.path: file for file in files}.values(), key=lambda file: file.changed)

    def _former_names(self) -> list[str]:
        """Where the named file went, since its writer may not have let go of it yet."""
        path, inode = Path(self._place), None
        with suppress(OSError):
            inode = path.stat().st_ino
        if self._inode not in (None, inode):
            with suppress(OSError), os.scandir(path.parent) as entries:
                self._renamed = [entry.path for entry in entries if entry.inode() == self._inode]
        self._inode = inode
        return self._renamed

    def _was_read(self, file: places.File) -> bool:
        if file.path in self._marks.versions:
            return True
        with suppress(SeawallError), file.open() as stream:
            return self._marks.find(stream.peek(_KNOWN_BY)) is not None
        return False

    def _read(self, files: list[places.File]) -> Iterator[Delivery]:
        tails = []
        for file in files:
            try:
                with file.open() as stream:
                    head = stream.peek(formats.HEAD_SIZE)
                    found = formats.recognise(stream, self._options)
            except SeawallError as error:
                found = None
                self._note(file.path, str(error) if file.size else None)
                if "request failed" in str(error):
                    continue
            if found:
                self._lateness = max(self._lateness, lateness_of(found.name))
                if found.layout and found.stream is stream:
                    tails.append(
                        _Tail(
                            file.path,
                            file.size,
                            True,
                            whole=file,
                            marks=self._marks,
                            header_lines=found.header_lines,
                        )
                    )
                else:
                    yield from self._read_again(file, head, found.name)
            self._marks.versions[file.path] = [file.size, file.changed]
        # One at a time where they are local, since two names may lead to the same text.
        for lot in [tails] if buckets.is_url(self._place) or len(tails) > 8 else [[tail] for tail in tails]:
            yield from self._deliveries(Reading(lot, self._options)) if lot else ()

    def _read_again(self, file: places.File, head: bytes, name: str) -> Iterator[Delivery]:
        """A file that cannot be entered in the middle is read from its start, past what it gave before."""
        mark = self._marks.find(head)
        done, is_capture = mark.position if mark else 0, name in ("pcap", "pcapng")
        reading = Reading(
            [file], replace(self._options, since=moment(done)) if is_capture and done else self._options
        )
        position, seen = done, 0
        for delivery in self._deliveries(reading, counted=False):
            records = delivery.batch.records
            if is_capture:
                position = max(position, records.select(end=records["end"].to_physical().max()).item() + 1)
            else:
                records, seen = records[max(done - seen, 0) :], seen + len(records)
                position = max(position, seen)
            if len(records):
                yield replace(delivery, batch=replace(delivery.batch, records=records))
        account = reading.inputs[0]
        self.account.absorb(
            account
            if not done
            else Input("", used=(fresh := account.used if is_capture else position - done), read=fresh)
        )
        # The end of a growing JSON document moves, so it is known by its first part only.
        self._marks.move(mark, head, len(head) if is_capture else len(head) - 16, position, file.path)

    def _deliveries(self, reading: Reading, *, counted: bool = True) -> Iterator[Delivery]:
        for batch in reading:
            if self._stopping.is_set() and time.monotonic() - self._began > _PATIENCE_SECONDS:
                raise StoppedEarlyError
            self.hear()
            yield Delivery(batch, self._place, self._lateness)
        for account in reading.inputs:
            self._note(
                account.path,
                (account.error or next(iter(account.notes), None))
                if account.used or account.faults
                else None,
            )
            account.error, account.notes = None, []
            if counted:
                self.account.absorb(account)

    def _note(self, path: str, problem: str | None) -> None:
        path = in_unicode(path)
        if problem and gist(problem) not in self._told and len(self._told) < _MOST_TOLD:
            self._told.add(gist(problem))
            tell(f"{path}: {problem}")
        others = [note for note in self.account.notes if not note.startswith(f"{path}: ")]
        self.account.notes = [*others[-9:], *([f"{path}: {problem}"] if problem else [])]

    def saved(self) -> Any:
        return self._lateness, self._inode, self._renamed

    def restore(self, saved: Any) -> None:
        self._lateness, self._inode, self._renamed = saved


def forget_old(marks: Marks) -> None:
    """Bound what is kept of files that are long gone."""
    old = time.time() - _FORGET_SECONDS
    kept = {
        key: [mark for mark in group if mark.touched > old or os.path.lexists(mark.path)]
        for key, group in marks.by_start.items()
    }
    marks.by_start = {key: group for key, group in kept.items() if group}
    marks.versions = {
        path: version
        for path, version in marks.versions.items()
        if buckets.is_url(path) or os.path.lexists(path)
    }
