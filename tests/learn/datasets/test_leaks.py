"""Leaks are found by their cells, so no column here has a telling name."""

import numpy as np
import polars as pl
import pytest

from seawall.errors import SeawallError
from seawall.learn import load_dataset

ROWS = 1200
RANDOM = np.random.default_rng(0)
SHUFFLED = RANDOM.permutation(ROWS)
IDENTIFIERS = {
    "shuffled": SHUFFLED,
    "in steps of ten": SHUFFLED * 10 + 7,
    "a tenth of a longer count": RANDOM.choice(ROWS * 10, ROWS, replace=False),
    "a range for each class": SHUFFLED % 2 * 10**6 + SHUFFLED // 2,
    "scaled": SHUFFLED / ROWS,
    "falling unevenly": -RANDOM.exponential(1, ROWS).cumsum(),
    "starting again in each file": np.arange(ROWS) % 400,
    "milliseconds since 1970": 1.7e12 + RANDOM.integers(0, 10**8, ROWS),
}
MEASUREMENTS = {
    "continuous": RANDOM.normal(size=ROWS),
    "sizes that never repeat": RANDOM.choice(10**9, ROWS, replace=False),
    "small counts": RANDOM.integers(0, 3000, ROWS),
    "rounded": RANDOM.random(ROWS).round(5),
    "sorted, with few values": np.arange(ROWS) // 200,
}


def table(**columns):
    noise = np.random.default_rng(1).normal(size=(2, ROWS))
    return pl.DataFrame({"a": noise[0], "b": noise[1], **columns, "label": np.arange(ROWS) % 2})


def load(folder, frame, **options):
    frame.write_csv(folder / "table.csv")
    return load_dataset(folder / "table.csv", **options)


@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_an_identifier_is_dropped(tmp_path, kind):
    assert load(tmp_path, table(x=IDENTIFIERS[kind])).X.columns == ["a", "b"]


@pytest.mark.parametrize("kind", MEASUREMENTS)
def test_a_measurement_stays(tmp_path, kind):
    assert load(tmp_path, table(x=MEASUREMENTS[kind])).X.columns == ["a", "b", "x"]


@pytest.mark.parametrize("cells", [SHUFFLED, [f"k{number}" for number in SHUFFLED]], ids=["number", "text"])
def test_an_identifier_that_was_copied_with_its_row_is_dropped_unless_kept(tmp_path, cells):
    copies = pl.concat([table(x=cells)] * 4).sample(fraction=1, shuffle=True, seed=0)
    assert load(tmp_path, copies).dropped == {"x": "row id"}
    assert load(tmp_path, copies, keep=["x"]).dropped == {}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_names_that_polars_takes_for_patterns_are_plain_names(tmp_path, suffix):
    frame = table(c=RANDOM.choice(["tcp", "udp"], ROWS), d=RANDOM.normal(size=ROWS))
    frame.columns = ["*", "^a.*$", "^.*$", "d", "^y$"]
    path = tmp_path / f"table.{suffix}"
    getattr(frame, f"write_{suffix}")(path)
    data = load_dataset(path, label="^y$", drop=["*"])
    assert data.X.columns == ["^a.*$_", "^.*$_", "d"]
    assert data.y.tolist() == [0, 1] * (ROWS // 2)


def test_the_twelve_hour_clock_of_cicids_is_repaired(tmp_path):
    stamps = ["7/7/2017 3:30", "7/7/2017 9:05", "6/7/2017 4:59:10", "7/7/2017 12:10"]
    frame = pl.DataFrame(
        {
            "Flow IAT Mean": [1, 5, 2, 4],
            "Fwd IAT Max": [3, 1, 2, 9],
            " Timestamp": stamps,
            "Label": ["BENIGN"] * 4,
        }
    )
    assert load(tmp_path, frame, time=True).times.arg_sort().to_list() == [2, 1, 3, 0]


def test_times_that_are_missing_or_in_doubt_are_refused(tmp_path):
    with pytest.raises(SeawallError, match="no column holds times"):
        load(tmp_path, table(), time=True)
    with pytest.raises(SeawallError, match="first or second"):
        load(tmp_path, table(x=["03/04/2026 10:00:00"] * ROWS), time=True)
