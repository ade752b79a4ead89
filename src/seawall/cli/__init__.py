"""The `seawall` command. Modules here parse arguments and import the rest only when a command runs."""

import gc
import sys

import typer

from seawall.cli import comparison, learning, mitigation, selection, simulation, traffic, watching
from seawall.cli.process import tune
from seawall.console import tell
from seawall.errors import SeawallError

app = typer.Typer(
    help="Find attacks in captures and flow logs, and train classifiers on labelled traffic.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(simulation.demo)
app.command()(traffic.scan)
app.command()(traffic.flows)
app.command()(watching.watch)
app.command()(mitigation.mitigate)
app.command()(simulation.simulate)
app.command()(learning.train)
app.command()(learning.predict)
app.command()(learning.evaluate)
app.command()(learning.export)
app.command()(selection.select)
app.command()(comparison.compare)


def main() -> None:
    # Names from files can hold any character, whatever the terminal can show.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    tune()
    try:
        app(prog_name="seawall")
    except SeawallError as error:
        tell(str(error))
        sys.exit(1)
    finally:
        # The process is about to end, and need not tidy up.
        gc.freeze()
