"""What is usual: an amount a minute for each key, with its daily and weekly rhythm.

A key keeps the mean of each of its past hours, and what is usual is a median of those, so that neither a burst
nor a ramp moves it. A minute in which an attack is suspected is not learned, nor is a gap in the logs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from seawall.detect.groups import Groups
from seawall.kernels.compiled import loop

HOURS = 15 * 24
MAX_KEYS = 50_000
LONGEST_SILENCE = 10
"""Minutes without any record that still count as quiet. A longer silence is a gap."""
LEAST_MINUTES = 10
"""An hour with fewer learned minutes teaches nothing."""
SUSPECT = 2
"""A minute is not learned when its suspect part is this many times the usual whole."""

_STATE = np.dtype([("hour", "i8"), ("total", "f8"), ("held", "f8"), ("usual", "f8")])


class Clock:
    """Which minutes the logs cover. Hours count from the first, so a baseline is ready after exactly one."""

    def __init__(self) -> None:
        self.origin: int | None = None
        self.covered = np.zeros(0, np.int64)
        """For each hour, a bit for each minute."""
        self.latest = 0

    def advance(self, minutes: NDArray[np.int64]) -> None:
        """`minutes` are those that have records, in order."""
        if self.origin is None:
            self.origin = self.latest = int(minutes[0])
        gaps = np.diff(minutes, prepend=self.latest)
        quiet = [
            minutes[(gaps > back) & (gaps <= LONGEST_SILENCE + 1)] - back
            for back in range(1, LONGEST_SILENCE + 1)
        ]
        hours, bits = np.divmod(np.concatenate([minutes, *quiet]) - self.origin, 60)
        self.covered = np.pad(self.covered, (0, int(hours.max()) + 1 - len(self.covered)))
        np.bitwise_or.at(self.covered, hours, 1 << bits)
        self.latest = int(minutes[-1])

    @property
    def minutes(self) -> int:
        return int(np.bitwise_count(self.covered).sum())


class Baseline:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._slots: dict[tuple[Any, ...], int] = {}
        self._free: list[int] = []
        self._swept = -1
        self._states = np.zeros(0, _STATE)
        self._means = np.zeros((0, HOURS), np.float32)

    def usual(self, windows: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
        """Learn from the sums of windows, in time order. Returns what was usual before each, or null."""
        offsets = windows["minute"].to_numpy() - self._clock.origin
        groups = Groups(windows["key"])
        # Slots go by the values themselves, since a hash could change with the next release of Polars.
        places = [
            self._slot(key, int(offsets[0]) // 60) for key in windows.select(keys)[groups.firsts].iter_rows()
        ]
        slots = np.array(places)[groups.numbers]
        amounts, suspects, shares = (np.array(windows[name]) for name in ("amount", "suspect", "share"))
        usual = np.empty(len(windows))
        _learn(
            slots,
            offsets,
            amounts,
            suspects,
            shares,
            self._clock.covered,
            self._states,
            self._means,
            np.empty(64),
            usual,
        )
        return pl.Series("usual", usual, nan_to_null=True)

    def _slot(self, key: tuple[Any, ...], hour: int) -> int:
        if key in self._slots:
            return self._slots[key]
        if not self._free and not self._make_room(hour):
            return -1
        slot = self._slots[key] = self._free.pop()
        self._states[slot] = (-1, 0, 0, np.nan)
        return slot

    def _make_room(self, hour: int) -> bool:
        size = len(self._states)
        if size < MAX_KEYS:
            more = min(max(size, 16), MAX_KEYS - size)
            self._states = np.concatenate([self._states, np.zeros(more, _STATE)])
            self._means = np.concatenate([self._means, np.zeros((more, HOURS), np.float32)])
            self._free = list(range(size, size + more))
        elif hour > self._swept:
            # A key silent for all the hours kept knows no more than a new one.
            self._swept, stale = hour, (self._states["hour"] >= 0) & (self._states["hour"] < hour - HOURS)
            self._free = [self._slots.pop(key) for key, slot in list(self._slots.items()) if stale[slot]]
        return bool(self._free)


@loop
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits, count = bits & (bits - 1), count + 1
    return count


@loop
def _learn(
    slots: Any,
    minutes: Any,
    amounts: Any,
    suspects: Any,
    shares: Any,
    covered: Any,
    states: Any,
    means: Any,
    scratch: Any,
    usual: Any,
) -> None:
    for at in range(len(slots)):
        usual[at] = np.nan
        if slots[at] < 0:
            continue
        state, hour = states[slots[at]], minutes[at] // 60
        if hour != state.hour:
            past = means[slots[at]]
            for closed in range(max(state.hour, hour - HOURS, 0), hour):
                own = closed == state.hour
                learned = _count_bits(covered[closed]) - state.held * own
                past[closed % HOURS] = state.total * own / learned if learned >= LEAST_MINUTES else np.nan
            state.hour, state.total, state.held, state.usual = hour, 0, 0, _estimate(past, hour, scratch)
        usual[at] = state.usual
        if np.isnan(state.usual):
            # In the first hour, the minutes so far are all that there is to go by.
            learned = _count_bits(covered[hour] & ((1 << minutes[at] % 60) - 1)) - state.held
            usual[at] = state.total / learned if learned >= LEAST_MINUTES else np.nan
        if suspects[at] > SUSPECT * usual[at] * shares[at]:
            state.held += shares[at]
        else:
            state.total += amounts[at]


@loop
def _estimate(past: Any, hour: int, scratch: Any) -> float:
    """This hour of past weeks, within reason; else this time of past days; else the last day's hours."""
    count = 0
    for back in range(23, min(hour, 7 * 24 + 1) + 1):
        if (back + 1) % 24 <= 2:
            count = _insert(scratch, count, past[(hour - back) % HOURS])
    if count >= 3:
        daily = scratch[(count - 1) // 2]
        weeks = 0
        for back in range(7 * 24, min(hour, HOURS) + 1, 7 * 24):
            weeks = _insert(scratch, weeks, past[(hour - back) % HOURS])
        # One week alone could have been a freak.
        return float(
            daily if not weeks else max(daily / 3, scratch[0] if weeks > 1 else min(scratch[0], 3 * daily))
        )
    count = 0
    for back in range(1, min(hour, HOURS) + 1):
        if count < 24:
            count = _insert(scratch, count, past[(hour - back) % HOURS])
    return float(scratch[(count - 1) // 2]) if count else np.nan


@loop
def _insert(ordered: Any, count: int, value: float) -> int:
    if np.isnan(value):
        return count
    at = count
    while at and ordered[at - 1] > value:
        ordered[at], at = ordered[at - 1], at - 1
    ordered[at] = value
    return count + 1
