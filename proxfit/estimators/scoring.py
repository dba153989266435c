"""An estimator's `scoring`, applied to many candidates on the rows that a fold holds out."""

from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from proxfit._utils import checks
from proxfit.arrays import Array, Floats, Index
from proxfit.backends.frames import take_rows
from proxfit.estimators import metrics
from proxfit.estimators.base import LinearClassifier, LinearModel, LinearRegressor


@dataclass(frozen=True)
class HeldOut:
    """The test rows of a fold."""

    source: Any
    rows: Index
    y: Floats
    #: What each row counts for in the score, and the weight that the user gave it.
    weight: Floats
    sample_weight: Floats | None

    @cached_property
    def X(self) -> Any:
        """The rows as the user gave them; None for those on a device or a cluster."""
        return None if self.source is None else take_rows(self.source, self.rows)


class Scoring:
    """An estimator's `scoring`, once its loss and any classes are known."""

    def __init__(self, model: Any, weighted: bool) -> None:
        self.model, self.loss = model, model.loss_
        scoring = "deviance" if model.scoring is None else model.scoring
        self.name = scoring if isinstance(scoring, str) else "score"
        if self.loss.joint:  # its folds take these themselves
            checks.choice("scoring", scoring, dict.fromkeys(["deviance", "concordance"]))
            return
        if not (callable(scoring) or self.name == "deviance" or self.name in get_scorer_names()):
            raise ValueError(
                f"unknown scoring {scoring!r}; use 'deviance', a function scorer(estimator, X, y) "
                "or one of sklearn.metrics.get_scorer_names()"
            )
        if self.name == "neg_log_loss" and not self.loss.gives_probabilities:
            raise ValueError(f"scoring={scoring!r} needs probabilities, which {self.loss} lacks")
        self.metric = metrics.for_many_fits(self.name, self.loss)
        self.scorer: Any = None if self.metric else get_scorer(scoring)
        if weighted and self.scorer is not None and not _takes_weights(self.scorer):
            raise ValueError("scoring must take sample_weight=, as the rows have weights")

    def __call__(self, held: HeldOut, z: Floats, coefs: Floats, intercepts: Floats) -> Floats:
        """The score of each candidate, given its linear scores along the second axis of `z`."""
        if self.metric:
            return self.metric(self.loss, z, held.y, held.weight)
        fits = zip(np.moveaxis(z, 1, 0), coefs, intercepts, strict=True)
        return np.array([self._one(held, *fit) for fit in fits], dtype=np.float64)

    @cached_property
    def _classes(self) -> Array:
        """The labels that a scorer sees: their positions, if scikit-learn cannot read them."""
        classes = self.model.classes_
        readable = classes.dtype != object or isinstance(classes[0], str)
        return classes if readable else np.arange(len(classes))

    def _one(self, held: HeldOut, z: Floats, coef: Floats, intercept: Floats) -> float:
        y, complete = held.y, True
        candidate: Any = _Classifier() if self.loss.classifies else _Regressor()
        for name in ("loss", "loss_", "n_features_in_", "feature_names_in_", "_column_names"):
            if hasattr(self.model, name):
                setattr(candidate, name, getattr(self.model, name))
        candidate.known, candidate._needs_offset = (held.X, z), self.model._needs_offset
        candidate._set_coef(coef, intercept)
        if self.loss.classifies:
            codes, classes = y.astype(np.intp), self._classes
            candidate.classes_ = classes
            y, complete = classes[codes], len(np.unique(codes)) == len(classes)
        if not complete and self.name.startswith("roc_auc"):
            return np.nan
        extra = {} if held.sample_weight is None else {"sample_weight": held.sample_weight}
        try:
            return float(self.scorer(candidate, held.X, y, **extra))
        except ValueError:
            if complete:
                raise
            return np.nan  # many scores are not defined without every class


def _takes_weights(scorer: Any) -> bool:
    parameters = signature(scorer).parameters.values()
    return any(p.name == "sample_weight" or p.kind is Parameter.VAR_KEYWORD for p in parameters)


class _Candidate(LinearModel):
    """One fit as a scorer sees it. Its scores on the test rows, offsets included, are known."""

    known: tuple[Any, Floats]

    def fit(self, X: Any, y: Any) -> None:
        raise TypeError("a scorer is given a fitted model, and must not fit it again")

    def _scores(self, X: Any, offset: Any = None) -> Array:
        rows, z = self.known
        return z if X is rows and offset is None else super()._scores(X, offset)


class _Regressor(LinearRegressor, _Candidate):
    pass


class _Classifier(LinearClassifier, _Candidate):
    pass
