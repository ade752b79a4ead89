"""Exact nearest-neighbour votes on many subsets of one table's columns.

Similar rows are packed into blocks once. A block's bounding box bounds the distance to its rows on any subset
of the columns, so one packing serves every subset, and most blocks are never opened.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seawall.compiled import kernel
from seawall.learn.select import lanes
from seawall.learn.select.lanes import WIDTH

NEIGHBOURS = 5
CATEGORY_SPACING = 2

Table = NDArray[np.float32]
Indices = NDArray[np.intp]
Keys = NDArray[np.uint64]

# A key is a squared distance above a row number, so equally near rows are taken in the table's order.
_NO_KEY = np.uint64(2**64 - 1)
_ROW_BITS = np.uint64(2**32 - 1)
_ONE = np.uint64(1)
# Two different categories are as far apart as their one-hot codes would be.
_CATEGORY_GAP = np.float32(np.sqrt(2))
_BLOCKS_NEAREST_FIRST = 12
_QUERIES_PER_TILE = 64


class Reference(NamedTuple):
    """The rows that vote. Every array of lanes has WIDTH columns and is padded with lanes that have no key."""

    values: Table  # [block * columns + column, lane]
    rows: Keys  # [block, lane]
    lows: Table  # [block // WIDTH * columns + column, block % WIDTH]
    highs: Table
    first_rows: Keys  # [block // WIDTH, block % WIDTH]
    block_of: Indices  # [row]
    labels: Indices  # [row]
    categorical: NDArray[np.bool_]  # [column]


def pack(table: Table, labels: Indices, categorical: NDArray[np.bool_]) -> Reference:
    """Categorical columns hold codes that are at least 2 apart."""
    order = similar_together(table, categorical)
    starts = np.arange(0, len(table), WIDTH)
    ordered, rows = table[order], order.astype(np.uint64)
    return Reference(
        values=_in_lanes(ordered, 0),
        rows=_in_lanes(rows[:, None], _NO_KEY),
        lows=_in_lanes(np.minimum.reduceat(ordered, starts), 0),
        highs=_in_lanes(np.maximum.reduceat(ordered, starts), 0),
        first_rows=_in_lanes(np.minimum.reduceat(rows, starts)[:, None], _NO_KEY),
        block_of=np.argsort(order) // WIDTH,
        labels=labels,
        categorical=categorical,
    )


def similar_together(table: Table, categorical: NDArray[np.bool_]) -> Indices:
    """An order of the rows in which runs of WIDTH are alike, made by splitting on the widest column."""
    done, pending = [], [np.arange(len(table))]
    while pending:
        rows = pending.pop()
        if len(rows) <= WIDTH:
            done.append(rows)
            continue
        part = table[rows]
        spread = np.where(categorical, (part != np.roll(part, 1, axis=0)).mean(axis=0), part.var(axis=0))
        column = part[:, spread.argmax()]
        blocks = np.clip(round((column <= column.mean()).sum() / WIDTH), 1, (len(rows) - 1) // WIDTH)
        pending += np.split(rows[np.argsort(column, kind="stable")], [blocks * WIDTH])[::-1]
    return np.concatenate(done)


def _in_lanes(table, padding):
    padded = np.pad(table, [(0, -len(table) % WIDTH), (0, 0)], constant_values=padding)
    turned = padded.reshape(-1, WIDTH, table.shape[1]).transpose(0, 2, 1).reshape(-1, WIDTH)
    # Starting on a cache line halves the cost of every load.
    room = np.empty(turned.size + 64, table.dtype)
    start = -room.ctypes.data % 64 // room.itemsize
    aligned = room[start : start + turned.size].reshape(turned.shape)
    aligned[:] = turned
    return aligned


@kernel
def vote(reference: Reference, queries: Table, masks: NDArray[np.bool_]) -> Indices:
    """For each mask and query, the commonest label among the nearest rows. A tie goes to the lowest label."""
    values, rows, lows, highs, first_rows, block_of, labels, categorical = reference
    width, groups = queries.shape[1], len(first_rows)
    votes = np.empty((len(masks), len(queries)), np.intp)
    nearest = np.empty((_QUERIES_PER_TILE, NEIGHBOURS), np.uint64)
    bounds = np.empty((_QUERIES_PER_TILE * groups, WIDTH), np.float32)
    bound_bits = bounds.view(np.uint32).reshape(_QUERIES_PER_TILE, -1)
    floors = np.empty(_QUERIES_PER_TILE, np.uint64)
    unfinished = np.empty(_QUERIES_PER_TILE, np.intp)
    for mask in range(len(masks)):
        numbers = np.flatnonzero(masks[mask] & ~categorical)
        categories = np.flatnonzero(masks[mask] & categorical)

        def bound(query, group):
            total = lanes.filled(0)
            for column in numbers:
                at, x = group * width + column, lanes.filled(queries[query, column])
                closest = lanes.smaller(lanes.larger(lanes.load(lows, at), x), lanes.load(highs, at))
                total = lanes.add_square(total, lanes.subtract(x, closest))
            for column in categories:
                at, x = group * width + column, lanes.filled(queries[query, column])
                closest = lanes.smaller(lanes.larger(lanes.load(lows, at), x), lanes.load(highs, at))
                square = lanes.add_square(lanes.filled(0), lanes.subtract(x, closest))
                total = lanes.add(total, lanes.smaller(square, lanes.filled(2)))
            return total

        def open_block(query, slot, block):
            total = lanes.filled(0)
            for column in numbers:
                x = lanes.filled(queries[query, column])
                total = lanes.add_square(total, lanes.subtract(x, lanes.load(values, block * width + column)))
            for column in categories:
                x = lanes.filled(queries[query, column])
                square = lanes.add_square(
                    lanes.filled(0), lanes.subtract(x, lanes.load(values, block * width + column))
                )
                total = lanes.add(total, lanes.smaller(square, lanes.filled(2)))
            key = lanes.least_key(total, rows, block, 0)
            while key < nearest[slot, NEIGHBOURS - 1]:
                carried = key
                for place in range(NEIGHBOURS):
                    held = nearest[slot, place]
                    nearest[slot, place], carried = min(held, carried), max(held, carried)
                key = lanes.least_key(total, rows, block, key + _ONE)

        for start in range(0, len(queries), _QUERIES_PER_TILE):
            count = min(_QUERIES_PER_TILE, len(queries) - start)
            nearest[:] = _NO_KEY
            waiting = 0
            for slot in range(count):
                for group in range(groups):
                    lanes.store(bounds, slot * groups + group, bound(start + slot, group))
                floor = np.uint64(0)
                for _ in range(_BLOCKS_NEAREST_FIRST):
                    key = _NO_KEY
                    for group in range(groups):
                        key = min(
                            key,
                            lanes.least_key(
                                lanes.load(bounds, slot * groups + group), first_rows, group, floor
                            ),
                        )
                    if key >= nearest[slot, NEIGHBOURS - 1]:
                        break
                    open_block(start + slot, slot, block_of[key & _ROW_BITS])
                    floor = key + _ONE
                else:
                    floors[slot] = floor
                    unfinished[waiting] = slot
                    waiting += 1
            for block in range(len(rows)):
                for index in range(waiting):
                    slot = unfinished[index]
                    key = (
                        np.uint64(bound_bits[slot, block]) << np.uint64(32)
                        | first_rows[block // WIDTH, block % WIDTH]
                    )
                    if floors[slot] <= key < nearest[slot, NEIGHBOURS - 1]:
                        open_block(start + slot, slot, block)
            voters = min(NEIGHBOURS, len(labels))
            for slot in range(count):
                winner, most = 0, 0
                for one in range(voters):
                    label = labels[nearest[slot, one] & _ROW_BITS]
                    agreeing = 0
                    for other in range(voters):
                        agreeing += labels[nearest[slot, other] & _ROW_BITS] == label
                    if agreeing > most or (agreeing == most and label < winner):
                        winner, most = label, agreeing
                votes[mask, start + slot] = winner
    return votes
