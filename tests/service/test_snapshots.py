import json

import numpy as np
import polars as pl

from seawall.service.snapshots import Blobs, decode, encode


def test_large_tables_come_back_whole_and_are_stored_once():
    numbers = np.arange(1_500_000)
    frame = pl.DataFrame({"number": numbers}).with_columns(
        host=pl.col("number").cast(pl.UInt128), name=pl.lit("a")
    )
    tree = json.dumps(encode([numbers, frame], blobs := Blobs()))
    array, rows = decode(json.loads(tree), blobs.new)
    assert len(blobs.new) > 4
    assert np.array_equal(array, numbers)
    assert rows.equals(frame)
    encode([numbers, frame], again := Blobs(blobs.names))
    assert (again.names, again.new) == (blobs.names, {})
