"""Recipes side by side on the same splits, with nothing leaking from training into the test."""

from seawall.learn.compare.arena import set_up
from seawall.learn.compare.comparison import compare

__all__ = ["compare", "set_up"]
