"""scikit-learn estimators. They prepare a problem and keep its answer; they hold no numerics."""

from proxfit.estimators.cv import ElasticNetClassifierCV, ElasticNetRegressorCV
from proxfit.estimators.single import ElasticNetClassifier, ElasticNetRegressor

__all__ = [
    "ElasticNetClassifier",
    "ElasticNetClassifierCV",
    "ElasticNetRegressor",
    "ElasticNetRegressorCV",
]
