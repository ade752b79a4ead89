"""The detectors. Each family passes over the rows that an earlier one has accounted for."""

from seawall.detect.families import (
    callouts,
    drains,
    floods,
    guessing,
    hammering,
    logins,
    scans,
    slow,
    surges,
    verdicts,
)

OF_FLOWS = (
    floods.FLOODS,
    slow.SLOW_CONNECTIONS,
    logins.LOGINS,
    scans.SCANS,
    drains.FLOW_DRAINS,
    surges.FLOW_SURGES,
    callouts.CALLOUTS,
    verdicts.VERDICTS,
)
OF_REQUESTS = (
    guessing.GUESSING,
    slow.SLOW_REQUESTS,
    hammering.HAMMERING,
    drains.REQUEST_DRAINS,
    surges.REQUEST_SURGES,
)
