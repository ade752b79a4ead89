import json

import pytest

import seawall
from seawall.simulate import write


def test_a_model_finds_the_command_peer_that_no_shape_shows(run, data, tmp_path):
    log = data / "flowlogs/zeek/iot23-34-1.conn.log.labeled.gz"
    run("train", log, "-o", tmp_path / "model")
    incidents = json.loads(run("scan", log, "--model", tmp_path / "model", "--json").stdout)["incidents"]
    assert [(it["target"], it["direction"]) for it in incidents if it["kind"] == "model"] == [
        ("185.244.25.235", "outbound")
    ]
    assert len(incidents) == 1 + len(seawall.scan(log).incidents)


@pytest.fixture(scope="module")
def model(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    run("train", write("brute_force", "zeek", folder, seed=1)[0], "-o", folder / "model", "--multiclass")
    return folder / "model"


def test_a_model_trained_on_a_log_runs_on_a_capture(model, tmp_path):
    capture, _ = write("brute_force", "pcap", tmp_path, seed=2)
    # Too few attempts for the shape to show.
    until = seawall.read(capture).filter(service="ssh", data_packets=7)["end"].sort()[8]
    assert seawall.scan(capture, until=until).incidents == []
    (incident,) = seawall.scan(capture, until=until, model=model).incidents
    assert (incident.kind, incident.target) == ("model", "10.0.1.20")
    assert "it calls them brute_force" in incident.evidence


def test_what_a_shape_detector_reports_the_model_does_not_repeat(model, tmp_path):
    log, _ = write("brute_force", "zeek", tmp_path, seed=2)
    assert [incident.kind for incident in seawall.scan(log, model=model).incidents] == ["brute_force"]


def test_a_model_whose_columns_traffic_lacks_is_refused(run, tmp_path):
    rows = "".join(f"{n % 7},{n % 2 + n % 3},{'normal' if n % 2 else 'worm'}\n" for n in range(200))
    (tmp_path / "a.csv").write_text("num_shells,hot,label\n" + rows)
    run("train", tmp_path / "a.csv", "-o", tmp_path / "model")
    log, _ = write("quiet", "zeek", tmp_path)
    assert "num_shells, hot" in run("scan", log, "--model", tmp_path / "model", status=1).stderr
