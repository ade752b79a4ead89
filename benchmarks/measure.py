"""Timing whole commands side by side."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass

SEAWALL = (sys.executable, "-m", "seawall")


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str
    compiled: bool


def once(command: Sequence[object]) -> Timing:
    """GNU time gives the memory, since a direct child would inherit this process's peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        began = time.perf_counter()
        timed = ["time", "-f", "%M", "-o", peak.name, *map(str, command)]
        done = subprocess.run(timed, capture_output=True, text=True, errors="replace", check=False)
        seconds = time.perf_counter() - began
        if done.returncode:
            sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
        return Timing(seconds, int(peak.read()) / 1024, done.stdout, "seawall: compiling" in done.stderr)


def warm(command: Sequence[object]) -> Timing:
    """One run, or a second if the first had to compile."""
    timing = once(command)
    return once(command) if timing.compiled else timing


def best(command: Sequence[object], runs: int = 3) -> Timing:
    """The fastest of a few runs, so that caches are warm and kernels compiled. Slow commands run once."""
    os.sync()
    timings = [once(command)]
    while len(timings) < runs and (timings[0].seconds < 15 or tuple(command[:3]) == SEAWALL):
        timings.append(once(command))
    return min(timings, key=lambda timing: timing.seconds)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
