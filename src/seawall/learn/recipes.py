"""Recipes: named pipelines over the shared parts."""

from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline

from seawall.errors import SeawallError
from seawall.learn.prepare import TableEncoder


def recipe(name: str = "default", *, random_state: int = 0, **_: Any) -> Any:
    if name != "default":
        raise SeawallError(f"there is no recipe {name}")
    trees = HistGradientBoostingClassifier(
        min_samples_leaf=5, l2_regularization=1.0, early_stopping=False, random_state=random_state
    )
    return Pipeline([("encode", TableEncoder()), ("classify", trees)])
