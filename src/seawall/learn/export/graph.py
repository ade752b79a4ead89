"""Writing an ONNX graph as nested calls."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

# Old enough for the runtimes that gateways ship.
OPSETS = {"": 17, "ai.onnx.ml": 3}
IR_VERSION = 8
_ML = ("LabelEncoder", "TreeEnsembleRegressor")


class Graph:
    """Values are known by name. An input that is not a name becomes a constant."""

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self._numbers = numbers or count()
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def inner(self) -> "Graph":
        """The body of a loop, which sees this graph's values."""
        return Graph(self._numbers)

    def name(self) -> str:
        return f"seawall/{next(self._numbers)}"

    def constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), name := self.name()))
        return name

    def __call__(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output, domain = output or self.name(), "ai.onnx.ml" if operator in _ML else ""
        self._nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def finish(self, inputs: list[Any], outputs: list[Any]) -> Any:
        return helper.make_graph(self._nodes, self.name(), inputs, outputs, self._constants)
