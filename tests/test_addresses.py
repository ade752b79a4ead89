import ipaddress

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seawall import addresses

sparse_ipv6 = st.lists(st.sampled_from([0, 0, 1, 0xABC, 0xFFFE]), min_size=8, max_size=8).map(
    lambda groups: ipaddress.ip_address(":".join(f"{group:x}" for group in groups))
)
any_address = st.one_of(st.ip_addresses(), sparse_ipv6).filter(
    lambda it: not getattr(it, "ipv4_mapped", None)
)


@given(st.lists(any_address, min_size=1))
def test_parsing_and_spelling_agree_with_the_standard_library(many):
    for written in ([str(it) for it in many], [it.exploded.upper() for it in many]):
        numbers = addresses.parse(pl.Series(written))
        assert numbers.to_list() == [int(it) | (0xFFFF << 32 if it.version == 4 else 0) for it in many]
        assert addresses.spell(numbers).to_list() == [str(it) for it in many]


@given(
    st.lists(
        st.text("012f9:.", max_size=12).filter(lambda text: "0" not in text or "." not in text), min_size=1
    )
)
def test_only_addresses_parse(texts):
    def expected(text):
        try:
            return addresses.number(text)
        except ValueError:
            return None

    assert addresses.parse(pl.Series(texts)).to_list() == [expected(text) for text in texts]


def test_a_mapped_address_is_its_ipv4_address():
    assert addresses.spell(addresses.parse(pl.Series(["::ffff:10.0.0.1"]))).item() == "10.0.0.1"


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        ("10.0.0.1", "10.0.0.1", "10.0.0.1"),
        ("10.0.0.1", "10.0.0.2", "10.0.0.0/24"),
        ("10.0.0.1", "10.0.3.9", "10.0.0.0/22"),
        ("2001:db8::1", "2001:db8::ff", "2001:db8::/64"),
    ],
)
def test_covering_prefix(low, high, expected):
    assert addresses.covering(addresses.number(low), addresses.number(high)) == expected
