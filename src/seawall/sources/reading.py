"""Reading many inputs as one stream of batches, and keeping the account of each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from seawall.errors import SeawallError
from seawall.files import open_input
from seawall.inputs import Input, Totals
from seawall.sources import formats, places
from seawall.sources.conform import checked_flows, conform
from seawall.sources.declaration import NOT_A_ROW, OUT_OF_PERIOD, SKIP, skip_if
from seawall.sources.options import Cut, Options
from seawall.sources.readers import lines
from seawall.threads import ahead

Source = places.Place | Iterable[places.Place] | pl.DataFrame
_BYTES_A_ROW = 100


@dataclass(frozen=True)
class Batch:
    records: pl.DataFrame
    cut: Cut | None = None
    """How a capture's connections were cut. A log's records are as it wrote them."""


class Reading:
    """Iterate once for the batches. `inputs` and `totals` are complete afterwards."""

    def __init__(self, source: Source, options: Options) -> None:
        if options.format not in (None, *formats.NAMES):
            raise SeawallError(f"unknown format {options.format!r}; choose from {', '.join(formats.NAMES)}")
        self._options = options
        self._frame = source if isinstance(source, pl.DataFrame) else None
        paths = ["(frame)"] if isinstance(source, pl.DataFrame) else places.expand(source)
        self.inputs = [Input(path) for path in paths]
        self.totals = Totals()
        # Damage is found on the reading thread and rows are counted on the parsing one, so it waits here.
        self._broken_lines: list[Input] = []

    def __iter__(self) -> Iterator[Batch]:
        batches = self._from_files() if self._frame is None else self._from_frame(self._frame)
        for batch in ahead(batches):
            if batch.cut in (None, self._options.cuts[0]):
                self._add_up(batch)
            yield from (
                Batch(part, batch.cut) for part in batch.records.iter_slices(self._options.batch_rows)
            )
        for account in self._broken_lines:
            account.skip("broken line")
        for account in self.inputs:
            if (
                not (account.used or account.error)
                and account.faults
                and account.faults == list(account.skipped)
            ):
                account.error = f"no row could be used: {', '.join(account.faults)}"

    def _add_up(self, batch: Batch) -> None:
        def total(*names: str) -> int:
            return sum(int(batch.records[name].sum()) for name in names if name in batch.records)

        self.totals.flows += total("opens") if batch.cut else len(batch.records)
        self.totals.packets += total("packets", "reply_packets")
        self.totals.bytes += total("bytes", "reply_bytes")

    def _from_frame(self, frame: pl.DataFrame) -> Iterator[Batch]:
        self.inputs[0].format = "frame"
        if missing := [name for name in ("start", "end", "src", "dst", "protocol") if name not in frame]:
            raise SeawallError(f"the frame lacks the columns {', '.join(missing)}")
        for at in range(0, len(frame), self._options.batch_rows):
            rows = frame[at : at + self._options.batch_rows].with_columns(pl.lit(None, pl.String).alias(SKIP))
            yield Batch(self._used(checked_flows(rows), [(self.inputs[0], at + 1, len(rows))]))

    def _from_files(self) -> Iterator[Batch]:
        for work in ahead(self._gathered()):
            if isinstance(work, Batch):
                yield work
                continue
            layout = work[0][1].layout
            rows = layout.rows(
                b"".join(piece.data for _, piece in work), sum(piece.lines for _, piece in work)
            )
            records = conform(rows, layout.declaration, layout.date_order, self._options)
            yield Batch(
                self._used(records, [(account, piece.first_line, piece.lines) for account, piece in work])
            )

    def _gathered(self) -> Iterator[Batch | list[tuple[Input, lines.Piece]]]:
        """Pieces of small files go together, since each call to Polars has a fixed cost."""
        size = self._options.batch_rows * _BYTES_A_ROW
        waiting: list[tuple[Input, lines.Piece]] = []
        held = 0
        for account in self.inputs:
            for part in self._parts(account, size):
                if isinstance(part, Batch):
                    yield part
                    continue
                if waiting and (part.layout != waiting[0][1].layout or held + len(part.data) > size):
                    yield waiting
                    waiting, held = [], 0
                waiting.append((account, part))
                held += len(part.data)
        if waiting:
            yield waiting

    def _parts(self, account: Input, size: int) -> Iterator[Batch | lines.Piece]:
        try:
            with open_input(account.path) as stream:
                found = formats.recognise(stream.peek(formats.HEAD_SIZE), self._options)
                if isinstance(found, formats.Binary):
                    account.format = found.name
                    yield from (
                        Batch(records, cut) for cut, records in found.read(stream, account, self._options)
                    )
                else:
                    account.format = found[0].declaration.name
                    yield from lines.pieces(stream, *found, size)
        except SeawallError as error:
            account.error = str(error)
            if isinstance(error, lines.BrokenLineError):
                self._broken_lines.append(account)

    def _used(self, records: pl.DataFrame, spans: list[tuple[Input, int, int]]) -> pl.DataFrame:
        """Count each row against its input, and keep those that are used. A span is (input, first line, rows)."""
        if self._options.since or self._options.until:
            since, until = self._options.period
            outside = (pl.col("end").cast(pl.Int64) < since) | (pl.col("start").cast(pl.Int64) >= until)
            records = records.with_columns(skip_if((outside, OUT_OF_PERIOD)))
        unused = np.zeros(len(spans), np.int64)
        if records[SKIP].count():
            ends = np.cumsum([rows for _, _, rows in spans])
            skipped = records.select(SKIP).with_row_index("row").drop_nulls()
            skipped = skipped.with_columns(
                span=np.searchsorted(ends, skipped["row"].to_numpy(), side="right")
            )
            tallies = skipped.group_by("span", SKIP, maintain_order=True).agg(pl.len(), pl.min("row"))
            for span, reason, count, row in tallies.iter_rows():
                account, first_line, rows = spans[span]
                unused[span] += count
                if reason != NOT_A_ROW:
                    account.skip(reason, count, first_line + row - int(ends[span] - rows))
            records = records.filter(pl.col(SKIP).is_null())
        for (account, _, rows), count in zip(spans, unused.tolist(), strict=True):
            account.use(rows - count)
        return records.drop(SKIP)


def problems(inputs: list[Input]) -> list[str]:
    """A message for each input that failed. If nothing at all could be read, that is an error."""
    messages = [f"{account.path}: {account.error}" for account in inputs if account.error]
    if len(messages) == len(inputs) and not any(account.used for account in inputs):
        more = f"; and {len(messages) - 5:,} more" if len(messages) > 5 else ""
        raise SeawallError("; ".join(messages[:5]) + more)
    return messages
