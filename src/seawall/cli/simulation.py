"""The commands that make traffic up: `simulate` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

from seawall.console import tell

Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same traffic.")]


def simulate(
    scenario: Annotated[str, typer.Argument(help="bad-day, quiet, or an attack's kind such as syn_flood.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    format_name: Annotated[
        str,
        typer.Option(
            "--format", metavar="NAME", help="aws-vpc, azure, gcp-vpc, zeek, netflow, ipfix or pcap."
        ),
    ] = "aws-vpc",
    seed: Seed = 0,
) -> None:
    """Write labelled traffic: an ordinary background, and the scenario's attacks.

    \b
    seawall simulate bad-day --format zeek -o traffic/
    """
    from seawall.simulate import write

    for path in write(scenario, format_name, output, seed):
        print(path)


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
    ] = Path("seawall-demo"),
    seed: Seed = 0,
) -> None:
    """Simulate a bad day on a small cloud network, and scan it."""
    from seawall import scanning
    from seawall.outputs import terminal
    from seawall.simulate import write

    *logs, labels = write("bad-day", "aws-vpc", output, seed)
    tell(f"simulated flow logs are in {output}, and the attacks that they hold are listed in {labels}")
    terminal.show_result(scanning.scan(logs))
