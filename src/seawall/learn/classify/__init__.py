"""The classifiers that scikit-learn lacks. Importing them loads neither PyTorch nor LightGBM."""

from seawall.learn.classify.clusters import ClusterClassifier
from seawall.learn.classify.guard import GuardClassifier
from seawall.learn.classify.ihnn import IHNNClassifier
from seawall.learn.classify.light_gbm import LightGBMClassifier
from seawall.learn.classify.network import NetworkClassifier
from seawall.learn.classify.svm import SampledSVMClassifier
from seawall.learn.classify.tuning import GridTuner, SwarmTuner

__all__ = [
    "ClusterClassifier",
    "GridTuner",
    "GuardClassifier",
    "IHNNClassifier",
    "LightGBMClassifier",
    "NetworkClassifier",
    "SampledSVMClassifier",
    "SwarmTuner",
]
