"""A Dask client: of a scheduler that is running, or of workers started on this machine."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any

from seawall.errors import SeawallError

_WAIT_SECONDS = 30


@contextmanager
def connected(address: str | None, workers: int | None) -> Iterator[Any]:
    try:
        import distributed
    except ImportError as error:
        raise SeawallError("this needs Dask: pip install '.[cluster]'") from error
    with ExitStack() as stack:
        place = address or stack.enter_context(
            distributed.LocalCluster(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
                memory_limit=None, silence_logs=logging.CRITICAL,
            )
        )  # fmt: skip
        try:
            client = stack.enter_context(distributed.Client(place, timeout=_WAIT_SECONDS))
            client.wait_for_workers(workers or 1, timeout=_WAIT_SECONDS)
            theirs = client.run(_versions)
        except (OSError, ValueError, ImportError) as error:
            raise SeawallError(f"cannot use the cluster at {address or 'this machine'}: {error}") from error
        for worker, versions in theirs.items():
            if versions != _versions():
                raise SeawallError(f"the worker at {worker} has {versions}, and this machine {_versions()}")
        try:
            yield client
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise SeawallError(f"the cluster gave up: {error}") from error


def _versions() -> str:
    """Summaries hold Polars' hashes, which can change with its release."""
    return " and ".join(f"{name} {version(name)}" for name in ("seawall", "polars"))
