"""Population optimisers over the unit box, and what a point in it can stand for."""

from seawall.learn.optimize.decoding import Choice, Dimension, Linear, Log, decode, decode_masks
from seawall.learn.optimize.search import OPTIMIZERS, Minimum, minimize

__all__ = [
    "OPTIMIZERS",
    "Choice",
    "Dimension",
    "Linear",
    "Log",
    "Minimum",
    "decode",
    "decode_masks",
    "minimize",
]
