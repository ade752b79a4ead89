"""The selector of `oblrio-acnn`."""

from sklearn.base import clone

from seawall.learn.select.fitness import Masks
from seawall.learn.select.swarm import SwarmSelector
from seawall.learn.select.table import LabelledTable


class TwoClassRatesSelector(SwarmSelector):
    """A `SwarmSelector` that uses `fitness` for two classes, and the error for more.

    Rates of attack against normal would drop the features that tell one attack from another.
    """

    def _select(self, table: LabelledTable) -> Masks:
        if len(table.classes) == 2 or self.fitness == "error":
            return super()._select(table)
        by_error = clone(self).set_params(fitness="error").fit(table.frame, table.labels)
        self.fitness_, self.curve_ = by_error.fitness_, by_error.curve_
        support: Masks = by_error.support_
        return support
