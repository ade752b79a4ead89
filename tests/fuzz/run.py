"""Fuzz one decoder with atheris: python -m tests.fuzz.run frame|capture_file|datagrams|text -max_total_time=300"""

import os
import sys
import tempfile
from pathlib import Path

import atheris

os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": tempfile.mkdtemp()}

from tests.fuzz import targets

# Compiled kernels give atheris no coverage, so each distinct outcome is made a branch of its own.
_SOURCE = "def branch(n):\n" + "".join(f"    if n == {n}: return\n" for n in range(2000))


def main():
    name, options = sys.argv[1], sys.argv[2:]
    corpus, namespace, outcomes = Path(tempfile.mkdtemp()), {}, {}
    for number, seed in enumerate(targets.seeds(Path(os.environ["SEAWALL_DATA"]))[name]):
        (corpus / str(number)).write_bytes(seed)
    exec(_SOURCE, namespace)
    branch = atheris.instrument_func(namespace["branch"])
    atheris.Setup(
        [name, str(corpus), *options],
        lambda data: branch(outcomes.setdefault(getattr(targets, name)(data), len(outcomes))),
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
