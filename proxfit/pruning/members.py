"""Fitted members of any kind, and their predictions in one common layout."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn import ensemble as sk
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.tree import BaseDecisionTree
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from proxfit.arrays import Floats, Index

FORESTS = (
    sk.RandomForestClassifier,
    sk.RandomForestRegressor,
    sk.ExtraTreesClassifier,
    sk.ExtraTreesRegressor,
)
BAGGING = (sk.BaggingClassifier, sk.BaggingRegressor)
#: Ensembles whose members each predict the target. A boosted member only corrects the others.
ENSEMBLES = (*FORESTS, *BAGGING, sk.VotingClassifier, sk.VotingRegressor)


def thaw(estimator: Any) -> Any:
    """What a `FrozenEstimator` wraps, or the estimator itself."""
    return thaw(estimator.estimator) if isinstance(estimator, FrozenEstimator) else estimator


def require_fitted(estimator: Any, name: str) -> None:
    """Raise a NotFittedError that calls the estimator `name`."""
    if isinstance(estimator, BaseEstimator) and hasattr(estimator, "fit"):
        check_is_fitted(estimator, msg=f"{name} (%(name)s) is not fitted; fit it before pruning")


def labels(y: Any) -> NDArray[Any]:
    """`y` as a vector of class labels."""
    y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    check_classification_targets(y)
    return np.asarray(y)


def row_count(X: Any) -> int:
    """The rows of an array, a frame, a sparse matrix or a list."""
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


@dataclass(frozen=True)
class Members:
    """Estimators, the columns of X that each one reads, and the classes that each one knows."""

    estimators: list[Any]
    #: None where a member reads all of X.
    features: list[Index | None]
    #: Where each member's classes stand among `outputs`; None for a regressor.
    columns: list[Index | None]
    outputs: int

    @classmethod
    def of_ensemble(cls, ensemble: Any, classes: NDArray[Any] | None = None) -> Self:
        """The members of a fitted ensemble. `classes` is sorted and holds all of the ensemble's."""
        estimators = list(ensemble.estimators_)
        everything = np.arange(getattr(ensemble, "n_features_in_", 0))
        features = [
            None if np.array_equal(chosen, everything) else chosen
            for chosen in getattr(ensemble, "estimators_features_", [everything] * len(estimators))
        ]
        if getattr(ensemble, "n_outputs_", 1) != 1:
            raise ValueError("the ensemble has several outputs; pruning needs a single target")
        if classes is None:
            return cls(estimators, features, [None] * len(estimators), 1)
        _check_classifiers(estimators)
        # Members are trained on positions in the ensemble's classes, and may have missed some.
        where = np.searchsorted(classes, ensemble.classes_)
        columns = [where[member.classes_.astype(np.intp)] for member in estimators]
        return cls(estimators, features, columns, len(classes))

    @classmethod
    def of_classifiers(cls, given: Any, X: Any, y: NDArray[Any]) -> tuple[Self, NDArray[Any]]:
        """The members of a list or an ensemble, and all classes that they or `y` know."""
        given = thaw(given)
        if isinstance(given, ENSEMBLES):
            require_fitted(given, "the ensemble")
            if not is_classifier(given):
                raise ValueError("estimators is a regressor; use PrunedEnsembleRegressor")
            check_features(given, X, "the ensemble")
            classes = _union([given.classes_], y)
            return cls.of_ensemble(given, classes), classes
        if not isinstance(given, list | tuple | np.ndarray):
            raise TypeError(
                "estimators must be a list of fitted classifiers, or a fitted forest, bagging or "
                f"voting ensemble, got {type(given).__name__}"
            )
        if not len(given):
            raise ValueError("estimators is empty")
        estimators = [thaw(member) for member in given]
        _check_classifiers(estimators)
        for i, member in enumerate(estimators):
            check_features(member, X, f"member {i}")
        known = _decoded(estimators, X, y)
        classes = _union(known, y)
        columns: list[Index | None] = [np.searchsorted(classes, own) for own in known]
        return cls(estimators, [None] * len(estimators), columns, len(classes)), classes

    def __len__(self) -> int:
        return len(self.estimators)

    @property
    def trees(self) -> bool:
        """Whether every member is a single decision tree."""
        return all(isinstance(member, BaseDecisionTree) for member in self.estimators)

    @property
    def classifies(self) -> bool:
        """Whether the members predict probabilities."""
        return self.columns[0] is not None

    def targets(self, y: NDArray[Any]) -> Floats:
        """What a perfect member predicts for numbers, or for positions among the classes."""
        return 1.0 * (y[:, None] == np.arange(self.outputs)) if self.classifies else y[:, None]

    def keep(self, index: Index) -> Self:
        """Copies of some members, which later changes to the originals do not reach."""
        parts = self.estimators, self.features, self.columns
        estimators, features, columns = copy.deepcopy([[part[i] for i in index] for part in parts])
        return type(self)(estimators, features, columns, self.outputs)

    def prepare(self, X: Any) -> Any:
        """X converted once for all members. Members other than trees do their own checks."""
        if self.trees:
            finite = True if sp.issparse(X) else "allow-nan"
            options = {"accept_large_sparse": False, "ensure_all_finite": finite}
            return check_array(X, "csr", dtype=np.float32, input_name="X", **options)
        if any(chosen is not None for chosen in self.features):
            return check_array(X, "csr", dtype=None, ensure_all_finite=False, input_name="X")
        if sp.issparse(X):
            return X.tocsr()
        return X if hasattr(X, "shape") or isinstance(X, list | tuple) else np.asarray(X)

    def inputs(self, X: Any) -> Iterator[tuple[Any, Any]]:
        """Each member with what it reads of a prepared X."""
        plain = np.asarray(X) if hasattr(X, "columns") else X
        for member, chosen in zip(self.estimators, self.features, strict=True):
            seen = X if hasattr(member, "feature_names_in_") else plain
            yield member, seen if chosen is None else seen[:, chosen]

    def each(self, X: Any) -> Iterator[Floats]:
        """Each member's predictions for a prepared X, of shape (rows, outputs)."""
        options = {"check_input": False} if self.trees else {}
        for i, (member, seen) in enumerate(self.inputs(X)):
            columns = self.columns[i]
            if columns is None:
                own = np.reshape(member.predict(seen, **options), (row_count(X), 1))
            else:
                own = member.predict_proba(seen, **options)
            if not options and not np.isfinite(own).all():
                raise ValueError(f"member {i} ({type(member).__name__}) predicts NaN or infinity")
            if columns is None or np.array_equal(columns, np.arange(self.outputs)):
                yield own
            else:
                spread = np.zeros((len(own), self.outputs))
                spread[:, columns] = own
                yield spread

    def combine(self, X: Any, weights: Sequence[float] | Floats) -> Floats:
        """The weighted sum of the predictions for a prepared X."""
        total = np.zeros((row_count(X), self.outputs))
        for weight, own in zip(weights, self.each(X), strict=True):
            total += weight * own
        return total


def check_features(estimator: Any, X: Any, name: str) -> None:
    """Refuse an X whose columns are not those that `estimator` was fitted on."""
    if hasattr(estimator, "feature_names_in_") and hasattr(X, "columns"):
        try:
            validate_data(estimator, X, reset=False, skip_check_array=True)
        except ValueError as error:
            raise ValueError(f"{name} was fitted on other features than X has. {error}") from None
    expected = getattr(estimator, "n_features_in_", None)
    if expected is not None and len(shape := np.shape(X)) == 2 and shape[1] != expected:
        raise ValueError(
            f"{name} was fitted on {expected} features but X has {shape[1]}. Members must agree on "
            "the features; if they come from a bagging ensemble, pass the ensemble itself."
        )


def _check_classifiers(estimators: list[Any]) -> None:
    for i, member in enumerate(estimators):
        require_fitted(member, f"member {i}")
        name = f"member {i} ({type(member).__name__})"
        if not hasattr(member, "predict_proba"):
            raise ValueError(f"{name} has no predict_proba, which pruning needs")
        if not hasattr(member, "classes_"):
            raise NotFittedError(f"{name} is not fitted: it has no classes_")
        if getattr(member, "n_outputs_", 1) > 1 and isinstance(member.classes_, list):
            raise ValueError(f"{name} has several outputs; pruning needs a single target")


def _union(known: list[NDArray[Any]], y: NDArray[Any]) -> NDArray[Any]:
    present = np.unique(y)
    theirs, ours = {label for own in known for label in own.tolist()}, set(present.tolist())
    if not theirs & ours or len({isinstance(label, str) for label in theirs | ours}) > 1:
        raise ValueError(
            f"y has labels such as {present[:3].tolist()}, but the members predict labels such as "
            f"{sorted(theirs, key=str)[:3]}. If they come from an ensemble, pass it instead."
        )
    classes = np.array(sorted(ours | theirs))
    return classes.astype(y.dtype) if (classes.astype(y.dtype) == classes).all() else classes


def _decoded(estimators: list[Any], X: Any, y: NDArray[Any]) -> list[NDArray[Any]]:
    """Each member's classes as labels of `y`.

    Members taken out of a forest call the classes 0, 1, 2, ... whatever the forest was given.
    Where `y` can be read in several ways, the one under which they predict it best is taken.
    """
    known, present = [np.asarray(member.classes_) for member in estimators], np.unique(y)
    for kind in "fi":  # a forest's trees have floats and bagged members integers
        group = [i for i, member in enumerate(estimators) if _kind(member) == kind]
        codes = np.unique(np.concatenate([[], *(known[i] for i in group)]))
        numbered = len(group) and np.array_equal(codes, np.arange(len(codes)))
        ours, theirs = set(present.tolist()), set(codes.tolist())
        # One class alone cannot tell a shift of the labels from members that miss that class.
        literal = theirs <= ours or (ours <= theirs and (0 in ours or len(ours) == 1))
        if not numbered or literal:
            continue
        readings = [codes] if ours & theirs else []
        readings += [present] if len(ours) == len(theirs) else []
        readings += [codes + 1] if ours <= set((codes + 1).tolist()) else []
        if readings:
            own = [known[i].astype(np.intp) for i in group]
            some = Members([estimators[i] for i in group], [None] * len(own), [*own], len(codes))
            rows = np.arange(0, len(y), len(y) // 1000 + 1)
            votes = some.combine(_safe_indexing(some.prepare(X), rows), np.ones(len(own)))
            best = _best_reading(readings, votes.argmax(axis=1), y[rows])
            for i, positions in zip(group, own, strict=True):
                known[i] = best[positions]
    return known


def _best_reading(readings: list[NDArray[Any]], said: Index, y: NDArray[Any]) -> NDArray[Any]:
    """The names for the codes `said` that match `y` best, unless the true ones are not on offer."""
    hits = [np.sum(names[said] == y) for names in readings]
    # Codes rise with the labels. `most[j]` is the most hits of any such match with `j` labels.
    present, position = np.unique(y, return_inverse=True)
    most = np.zeros(len(present) + 1)
    for code in np.unique(said):
        paired = most[:-1] + np.bincount(position[said == code], minlength=len(present))
        most[1:] = np.maximum.accumulate(np.maximum(most[1:], paired))
    if most[-1] > max(hits) + 2 * np.sqrt(len(y)):
        raise ValueError(
            f"the members number their {len(readings[0])} classes from 0, and the labels of y, "
            f"such as {present[:5].tolist()}, do not say what each number stands for. If they "
            "come from an ensemble, pass it instead."
        )
    return readings[int(np.argmax(hits))]


def _kind(member: Any) -> str:
    return str(np.asarray(member.classes_).dtype.kind)
