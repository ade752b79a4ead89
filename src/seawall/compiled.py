"""How every Numba kernel is compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from seawall.console import tell

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call and cache on disk. Kernels release the GIL, so threads run them side by side."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def loop(function: Function) -> Function:
    """A kernel that allocates nothing, so it can skip reference counts and be inlined into its callers."""
    return cast(
        Function,
        numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False, forceinline=True)(function),
    )


@cache
def _explain_wait() -> None:
    tell("compiling for this machine; this happens once and takes under a minute")


class _CompileListener(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("seawall."):
            _explain_wait()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
