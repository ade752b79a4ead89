"""Captures and flow logs as tables to learn from."""

from collections.abc import Sequence
from itertools import chain, islice

import polars as pl

from seawall.errors import SeawallError
from seawall.files import open_input
from seawall.inputs import Input
from seawall.learn.context import with_features
from seawall.learn.datasets.ranges import Ranges
from seawall.records import WHOLE_FLOW, kind_of, with_schema
from seawall.sources import Options, Reading, formats
from seawall.words import some

# Benchmarks that can be scanned have richer columns of their own, so they are learnt from as tables.
_NEVER_TABLES = ("pcap", "pcapng", "ipfix", "zeek", "aws-vpc", "azure", "gcp-vpc", "suricata")


def is_traffic(path: str, *, any_log: bool = False) -> bool:
    try:
        with open_input(path) as stream:
            return formats.recognise(stream, Options()).name in _NEVER_TABLES or any_log
    except SeawallError:
        return False


def read_together(paths: Sequence[str], ranges: Ranges | None = None) -> list[tuple[pl.DataFrame, Input]]:
    """For each file, the features of its flows, with `label` if they have any, and the account of the reading.

    The files are read as one, so that a flow's context is the same as in a scan of them all.
    """
    batches, accounts = [], []
    for path in paths:
        reading = Reading(path, Options())
        mine = [batch.records for batch in reading if len(batch.records)]
        (account,) = reading.inputs
        if not mine or kind_of(mine[0]) != "flows":
            raise SeawallError(f"{path}: {account.error or 'it holds no flows'}")
        batches.append(mine)
        accounts.append(account)
    tables = (
        features.with_columns(ranges.label(flows) if ranges else with_schema(flows, WHOLE_FLOW)["label"])
        for flows, features in with_features(lambda: chain.from_iterable(batches))
    )
    files = [pl.concat(islice(tables, len(mine))) for mine in batches]
    if ranges and (unmatched := ranges.unmatched()):
        if len(unmatched) == len(ranges):
            raise SeawallError(
                f"{ranges.path}: no flow matches any row; times that name no zone are read as UTC"
            )
        accounts[0].notes.append(f"no flow matches row {some(unmatched)} of {ranges.path}")
    return [
        (table if table["label"].count() else table.drop("label"), account)
        for table, account in zip(files, accounts, strict=True)
    ]
