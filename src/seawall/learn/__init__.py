"""Labelled data to trained models: data sets, preparers, selectors, classifiers and recipes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seawall.learn.classify import *  # noqa: F403
    from seawall.learn.datasets.loading import Dataset as Dataset
    from seawall.learn.datasets.loading import load_dataset as load_dataset
    from seawall.learn.export import export_onnx as export_onnx
    from seawall.learn.metrics import evaluate as evaluate
    from seawall.learn.model import Model as Model
    from seawall.learn.model.file import load_model as load_model
    from seawall.learn.model.file import save_model as save_model
    from seawall.learn.optimize import minimize as minimize
    from seawall.learn.prepare import *  # noqa: F403
    from seawall.learn.recipes import recipe as recipe
    from seawall.learn.select import *  # noqa: F403
    from seawall.learn.training import train as train
    from seawall.learn.training import update as update

# Imported on first use, so that loading a table does not wait for scikit-learn or Numba.
_HOMES = {
    name: module
    for module, names in {
        "classify": """ClusterClassifier GridTuner GuardClassifier IHNNClassifier LightGBMClassifier
            NetworkClassifier SampledSVMClassifier SwarmTuner""",
        "datasets.loading": "Dataset load_dataset",
        "export": "export_onnx",
        "metrics": "evaluate",
        "model": "Model",
        "model.file": "load_model save_model",
        "optimize": "minimize",
        "prepare": """DistanceImputer DistinctColumns IntegerGrader LogCompressor PrincipalComponents
            TableEncoder""",
        "recipes": "recipe",
        "select": "CorrelationSelector EnsembleSelector SwarmSelector",
        "training": "train update",
    }.items()
    for name in names.split()
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
