"""What `select` shows."""

from seawall.console import printable
from seawall.learn.select.contest import AllFeatures, Contest, Entry
from seawall.outputs.scores import _columns

_LINE_WIDTH = 100


def describe_contest(result: Contest) -> str:
    *swarms, control = result.results
    held_out = control.held_out
    heading = ["", "features", "fitness", *(["accuracy", "recall", "false positives"] if held_out else [])]
    rows = [_row(entry.optimizer, entry) for entry in result.results]
    notes = [f"Fitness is the best of {result.evaluations:,} evaluations; lower is better."]
    notes.append(
        f"The other figures are for 5 nearest neighbours on {held_out.rows:,} rows that no search saw."
        if held_out
        else "The table has too few distinct rows to try the subsets on unseen ones."
    )
    if beaten := [entry.optimizer for entry in swarms if entry.fitness >= control.fitness]:
        notes.append(f"No fitter than random search: {', '.join(beaten)}.")
    table = _columns([heading, *rows, _row("all columns", result.all_features)])
    return "\n\n".join([*map(_chosen, result.results), table, "\n".join(notes)])


def _chosen(entry: Entry) -> str:
    """Names may hold spaces, so lines break only between names."""
    lines = [""]
    for name in map(printable, entry.features):
        if lines[-1] and len(lines[-1]) + len(name) + 3 > _LINE_WIDTH:
            lines.append("")
        lines[-1] += f" {name},"
    return "\n ".join([f"{entry.optimizer} chose", *lines]).removesuffix(",")


def _row(name: str, entry: Entry | AllFeatures) -> list[str]:
    trial = entry.held_out
    shares = (trial.accuracy, trial.recall, trial.false_positive_rate) if trial else ()
    cells = ("-" if share is None else f"{share:.2%}" for share in shares)
    return [name, str(len(entry.features)), f"{entry.fitness:.4f}", *cells]
