"""A table's columns as ONNX inputs, encoded as `TableEncoder` does."""

from typing import Any

import numpy as np
from onnx import TensorProto
from onnx.helper import make_tensor_value_info as declare

from seawall.learn.export.graph import Graph

_OUTPUTS = ("attack", "score", "label")


def columns(op: Graph, categories: dict[str, list[str] | None]) -> tuple[list[Any], str]:
    """An input for each column, and the matrix of numbers that they make."""
    inputs, cells = [], []
    for column, words in categories.items():
        name = column
        while not name or name in _OUTPUTS or (name != column and name in categories):
            name += "_"
        inputs.append(declare(name, TensorProto.DOUBLE if words is None else TensorProto.STRING, ["rows", 1]))
        cells.append(name if words is None else _codes(op, name, words))
    return inputs, op("Concat", *cells, axis=1)


def _codes(op: Graph, name: str, words: list[str]) -> str:
    codes = {"": np.nan}
    # ONNX folds case only through a system locale, so the usual spellings are listed.
    if len({word.lower() for word in words}) == len(words):
        for spell in (str.title, str.upper, str.lower):
            codes |= {spell(word): float(code) for code, word in enumerate(words)}
    codes |= {f"{word}.0": float(code) for code, word in enumerate(words) if word.lstrip("-").isdigit()}
    codes |= {word: float(code) for code, word in enumerate(words)}
    found = op(
        "LabelEncoder",
        name,
        keys_strings=list(codes),
        values_floats=list(codes.values()),
        default_float=float(len(words)),
    )
    return op("Cast", found, to=TensorProto.DOUBLE)
