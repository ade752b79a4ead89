"""Small tables with a planted answer."""

from importlib.util import find_spec

import numpy as np
import polars as pl

from seawall.learn import Dataset
from tests.conftest import missing


def needs(module):
    if find_spec(module) is None:
        missing(f"install the extra that provides {module}")


def dataset(table, multiclass=False):
    labels = table["label"]
    y = labels if multiclass else (labels != "normal").cast(int)
    return Dataset(table.drop("label"), y.to_numpy(), labels, labels, "label", {}, [])


def flows(rows=600, seed=0):
    """Floods are fast UDP, and scans are tiny. `noise` and `zone` say nothing."""
    random = np.random.default_rng(seed)
    label = random.choice(["normal", "flood", "scan"], rows, p=[0.5, 0.3, 0.2])
    return pl.DataFrame(
        {
            "rate": np.where(label == "flood", 30, 0.1) * random.uniform(0.5, 2, rows),
            "size": np.where(label == "scan", 40, 450) + random.integers(0, 9, rows),
            "proto": np.where((label == "flood") | (random.random(rows) < 0.1), "udp", "tcp"),
            "noise": random.normal(size=rows),
            "zone": random.choice(["a", "b", "c"], rows),
            "label": label,
        }
    )
