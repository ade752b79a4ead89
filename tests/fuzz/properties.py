"""Run by test_decoders.py, in a process whose kernels check their bounds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seawall.sources.capture.wire import be16
from tests.fuzz import targets

edits = st.lists(
    st.tuples(st.integers(0, 400), st.sampled_from([0, 1, 4, 127, 128, 255]) | st.integers(0, 255)),
    max_size=8,
)


@pytest.fixture(scope="module")
def seeds(data):
    return targets.seeds(data)


def test_bounds_are_checked():
    with pytest.raises(IndexError):
        be16(np.zeros(1, np.uint8), 0)


@pytest.mark.parametrize("name", ["frame", "capture_file", "datagrams", "text"])
@settings(max_examples=400)
@given(choice=st.integers(0), changes=edits, length=st.integers(0, 3000))
def test_damaged_input_is_decoded_within_its_bounds(seeds, name, choice, changes, length):
    damaged = bytearray(seeds[name][choice % len(seeds[name])])
    for at, value in changes:
        damaged[at % len(damaged)] = value
    assert getattr(targets, name)(bytes(damaged[:length]))


def test_every_cut_of_every_kind_of_frame(seeds):
    outcomes = {targets.frame(seed[:length])[0] for seed in seeds["frame"] for length in range(len(seed))}
    assert outcomes == {0, 1, 2}
