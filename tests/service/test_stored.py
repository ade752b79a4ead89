"""Files that this project wrote under each format version. Every later release must open them whole.

Never make them again. When a version is raised, add new ones beside them.
"""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import seawall

HERE = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", [1])
def test_a_model_gives_the_verdicts_that_it_gave(version):
    model = seawall.load_model(HERE / f"model-{version}")
    rows = seawall.load_dataset(HERE / "rows.csv")
    assert model.verdicts(rows.X)["label"].to_list() == rows.labels.to_list()


@pytest.mark.parametrize("version", [1])
def test_a_state_carries_on_in_the_middle_of_two_attacks(watch, tmp_path, version):
    """It was saved after the first four fifths of each log."""
    shutil.copytree(HERE / f"state-{version}", tmp_path / "state")
    texts = {name: gzip.decompress((HERE / f"{name}.log.gz").read_bytes()) for name in ("flows", "access")}
    for name, text in texts.items():
        (tmp_path / f"{name}.log").write_bytes(text)
    expected = seawall.scan([tmp_path / f"{name}.log" for name in texts])
    for name, text in texts.items():
        # What the state has read is spoilt, so that only the state can account for it.
        read = slice(5000, len(text) * 3 // 4)
        (tmp_path / f"{name}.log").write_bytes(
            text[: read.start] + b"x" * len(text[read]) + text[read.stop :]
        )
    service = watch("flows.log", "access.log", "--state", "state", "--json", cwd=tmp_path)
    found = service.summary(flows=expected.totals.flows, requests=expected.totals.requests)
    assert found["totals"] == vars(expected.totals)
    assert [(it["kind"], it["start"], it["end"]) for it in found["incidents"]] == [
        (it["kind"], it["start"], it["end"]) for it in json.loads(expected.model_dump_json())["incidents"]
    ]
    assert len(found["incidents"]) == 2
