"""Feature selectors. Each column of the input is one feature, whether it holds numbers or text."""

from seawall.learn.select.correlation import CorrelationSelector
from seawall.learn.select.ensemble import EnsembleSelector
from seawall.learn.select.swarm import SwarmSelector

__all__ = ["CorrelationSelector", "EnsembleSelector", "SwarmSelector"]
