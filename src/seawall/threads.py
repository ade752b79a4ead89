"""Overlapping stages of a pipeline. Kernels, Polars and decompression all release the GIL."""

from collections.abc import Iterator
from queue import Queue
from threading import Thread
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Iterator[Item], depth: int = 2) -> Iterator[Item]:
    """Produce `items` on another thread, at most `depth` before they are used."""
    queue: Queue[list[Item] | BaseException] = Queue(depth)
    wanted = True

    def produce() -> None:
        try:
            for item in items:
                queue.put([item])
                if not wanted:
                    return
            queue.put([])
        except BaseException as error:  # noqa: BLE001 - raised again by the consumer
            queue.put(error)

    # A daemon, so that Ctrl-C need not wait for a read from a silent pipe.
    Thread(target=produce, daemon=True).start()
    try:
        while got := queue.get():
            if isinstance(got, BaseException):
                raise got
            yield got[0]
    finally:
        wanted = False
        while not queue.empty():
            queue.get()
