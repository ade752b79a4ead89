"""Selection by several optimisers together."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from seawall.learn.constraints import COUNT, NOT_NEGATIVE
from seawall.learn.select.base import TableSelector
from seawall.learn.select.fitness import Masks
from seawall.learn.select.information import combine, discretise
from seawall.learn.select.table import LabelledTable
from seawall.learn.select.wrapper import SAMPLE_ROWS, SEARCH_CONSTRAINTS, sampled_fitness, search
from seawall.learn.splits import generator
from seawall.support.console import progress


class EnsembleSelector(TableSelector):
    """Run several optimisers as `SwarmSelector` would, and merge their subsets by mutual information.

    Columns are taken in order of their information about the class. One that some subset lacks is refused if
    it repeats a column already taken. That order sees one column at a time, so `max_features` can cut off
    columns that only matter together.

    Parameters
    ----------
    optimizers : names from `seawall.learn.optimize.OPTIMIZERS`.
    population, evaluations : for each optimiser, the number of agents and of subsets scored.
    max_features : the most columns to keep.
    max_redundancy : the normalised mutual information at which a column counts as repeating another.
    scaling, max_rows, n_jobs : as in `SwarmSelector`.

    Attributes
    ----------
    support_ : the mask of chosen columns.
    subsets_, curves_ : a row for each optimiser: its mask, and its best fitness after each evaluation.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SEARCH_CONSTRAINTS,
        "optimizers": [list, tuple],
        "max_features": [COUNT],
        "max_redundancy": [NOT_NEGATIVE],
    }

    def __init__(
        self,
        optimizers: Sequence[str] = ("pso", "gwo", "kh", "woa"),
        *,
        population: int = 20,
        evaluations: int = 1020,
        max_features: int = 24,
        max_redundancy: float = 0.75,
        scaling: str = "minmax",
        max_rows: int = SAMPLE_ROWS,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.optimizers = optimizers
        self.population = population
        self.evaluations = evaluations
        self.max_features = max_features
        self.max_redundancy = max_redundancy
        self.scaling = scaling
        self.max_rows = max_rows
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _select(self, table: LabelledTable) -> Masks:
        if not self.optimizers:
            raise ValueError("optimizers must name at least one optimizer")
        table, rng = table.scaled_by(self.scaling), generator(self.random_state)
        with (
            sampled_fitness(table, "error", self.max_rows, self.n_jobs, rng) as fitness,
            progress("Selecting features", self.evaluations * len(self.optimizers)) as advance,
        ):
            found = [
                search(
                    fitness,
                    optimizer,
                    population=self.population,
                    evaluations=self.evaluations,
                    rng=rng,
                    advance=advance,
                )
                for optimizer in self.optimizers
            ]
        self.subsets_ = np.array([subset.mask for subset in found])
        self.curves_ = np.array([subset.curve for subset in found])
        subsets = [np.flatnonzero(mask).tolist() for mask in self.subsets_]
        codes = {
            column: discretise(table.cells(column), categorical=table.is_text(column))
            for column in set().union(*subsets)
        }
        accepted = combine(
            subsets, codes, table.labels, max_features=self.max_features, max_redundancy=self.max_redundancy
        )
        return np.isin(np.arange(table.frame.width), accepted)
