"""Incidents for the tests of what is done about them."""

from seawall.results import Incident

HOSTILE = "x\"; } $(id) `id` ${host} '<!channel> <http://a.example|b> & {{y}} #"


def incident(*rules, forged=False, **changes):
    fields = {
        "id": "3f9c1a",
        "kind": "amplification",
        "severity": "high",
        "target": "10.0.1.10",
        "direction": "inbound",
        "start": "2026-09-01T06:10:00Z",
        "end": "2026-09-01T06:17:00Z",
        "detected_at": "2026-09-01T06:11:00Z",
        "peak": {"packets_per_s": 9100},
        "sources": {"count": 1800, "forged": forged, "top": [{"address": "198.51.100.7", "share": 0.002}]},
        "evidence": ["1,800 hosts sent NTP replies that 10.0.1.10 never asked for"],
        "outcome": ["all of it reached the host"],
        "sensors": [],
        "rules": [{"action": "drop"} | rule for rule in rules],
    }
    return Incident.model_validate(fields | changes)
