"""Captures and flow logs as tables to learn from."""

import polars as pl

from seawall.errors import SeawallError
from seawall.files import open_input
from seawall.inputs import Input
from seawall.learn.features import flow_features
from seawall.records import WHOLE_FLOW, with_schema
from seawall.sources import Options, Reading, formats

# Benchmarks that can be scanned have richer columns of their own, so they are learnt from as tables.
_NEVER_TABLES = ("pcap", "pcapng", "ipfix", "zeek", "aws-vpc", "azure", "gcp-vpc", "suricata")


def is_traffic(path: str) -> bool:
    try:
        with open_input(path) as stream:
            return formats.recognise(stream, Options()).name in _NEVER_TABLES
    except SeawallError:
        return False


def read_traffic(path: str) -> tuple[pl.DataFrame, Input]:
    """The features of each flow, with `label` if the log has labels, and the account of the reading.

    Errors give the cause and leave the file's name to the caller.
    """
    reading = Reading(path, Options())
    batches = [pl.DataFrame(), *(batch.records for batch in reading)]
    (account,) = reading.inputs
    if account.error and not account.used:
        raise SeawallError(account.error)
    table = pl.concat(
        flow_features(flows).with_columns(with_schema(flows, WHOLE_FLOW)["label"]) for flows in batches
    )
    return table if table["label"].count() else table.drop("label"), account
