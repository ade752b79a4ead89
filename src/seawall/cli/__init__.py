"""The `seawall` command. Modules here parse arguments and import the rest only when a command runs."""

import gc
import sys

from seawall.cli.signals import unwind_on_signals
from seawall.errors import SeawallError


def main() -> None:
    received = unwind_on_signals()
    try:
        _run()
    except BaseException:
        # A library may turn an interruption into an error of its own.
        if not received:
            raise
        sys.exit(128 + received[0])
    finally:
        # The process is about to end, and need not tidy up.
        gc.freeze()


def _run() -> None:
    from seawall.cli import commands, process, streams
    from seawall.console import tell

    streams.prepare()
    process.tune()
    try:
        commands.app(prog_name="seawall")
    except (SeawallError, MemoryError) as error:
        tell("there is not enough memory" if isinstance(error, MemoryError) else str(error))
        sys.exit(1)
