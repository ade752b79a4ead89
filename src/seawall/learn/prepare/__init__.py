"""Transformers that make a table fit to select from and to classify."""

from seawall.learn.prepare.components import PrincipalComponents
from seawall.learn.prepare.distinct import DistinctColumns
from seawall.learn.prepare.encoding import TableEncoder
from seawall.learn.prepare.imputing import DistanceImputer
from seawall.learn.prepare.rescaling import IntegerGrader, LogCompressor

__all__ = [
    "DistanceImputer",
    "DistinctColumns",
    "IntegerGrader",
    "LogCompressor",
    "PrincipalComponents",
    "TableEncoder",
]
