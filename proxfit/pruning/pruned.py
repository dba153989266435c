"""scikit-learn estimators that train an ensemble and keep its best few members."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from proxfit import checks
from proxfit.arrays import Floats
from proxfit.penalties.simplex import project_rows
from proxfit.pruning.functions import node_regularizer
from proxfit.pruning.members import ENSEMBLES, FORESTS, Members, labels, thaw
from proxfit.pruning.pool import Pool, check_ensemble


class PrunedEnsemble(BaseEstimator):
    """What the classifier and the regressor share."""

    def __init__(
        self,
        estimator: Any,
        n_members: int | None = 16,
        max_nodes: int | None = None,
        refit_leaves: bool | str = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_members = n_members
        self.max_nodes = max_nodes
        self.refit_leaves = refit_leaves
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train the ensemble, unless it is frozen, and keep its best members."""
        return self._adopt(self._pool(X, y), X)

    def _check_settings(self) -> None:
        for name in ("n_members", "max_nodes"):
            if getattr(self, name) is not None:
                checks.count(name, getattr(self, name))
        checks.choice("refit_leaves", self.refit_leaves, dict.fromkeys([True, False, "free"]))
        refit = bool(self.refit_leaves)
        check_ensemble(self.estimator, classifies=is_classifier(self), trees=refit)

    def _pool(self, X: Any, y: Any) -> Pool:
        self._check_settings()
        if y is None:
            raise ValueError("pruning requires y to be passed, but the target y is None")
        if is_classifier(self):
            return Pool(self.estimator, X, labels(y), self.random_state)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return Pool(self.estimator, X, column_or_1d(y, warn=True), self.random_state)

    def _adopt(self, pool: Pool, X: Any) -> Self:
        chosen = pool.choose(self.n_members, self.max_nodes, self.refit_leaves)
        validate_data(self, X, skip_check_array=True)
        self.indices_, kept, self.weights_ = chosen
        self.estimators_, self.selected_on_ = kept.estimators, pool.selected_on
        self._layout = kept.features, kept.columns, kept.outputs
        if pool.classes is not None:
            self.classes_ = pool.classes.copy()
        return self

    def _combine(self, X: Any) -> Floats:
        check_is_fitted(self)
        members = Members(self.estimators_, *self._layout)
        seen = members.prepare(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return members.combine(seen, self.weights_)

    @property
    def n_nodes_(self) -> int:
        """The nodes of all kept trees."""
        check_is_fitted(self)
        try:
            return sum(map(node_regularizer, self.estimators_))
        except ValueError as error:
            raise AttributeError(error) from None

    def num_estimators(self) -> int:
        """The number of kept members."""
        check_is_fitted(self)
        return len(self.estimators_)

    def to_sklearn(self) -> Any:
        """A plain forest of the kept trees that predicts the same and loads without proxfit.

        The weights are folded into the trees' values, so one tree alone is no longer to scale.
        """
        check_is_fitted(self)
        if not isinstance(original := thaw(self.estimator), FORESTS):
            raise ValueError(
                f"to_sklearn needs a random forest or extra trees, got {type(original).__name__}"
            )
        forest = clone(original).set_params(n_estimators=len(self.estimators_), oob_score=False)
        forest.estimators_ = copy.deepcopy(self.estimators_)
        for tree, weight in zip(forest.estimators_, self.weights_, strict=True):
            tree.tree_.value[...] *= weight * len(self.weights_)  # a forest takes the mean
        forest.estimator_, forest.n_outputs_ = clone(forest.estimator), 1
        for name in ("n_features_in_", "feature_names_in_", "classes_"):
            if hasattr(self, name):
                setattr(forest, name, copy.copy(getattr(self, name)))
        if is_classifier(self):
            forest.n_classes_ = len(self.classes_)
        return forest

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if hasattr(self, "estimators_") and isinstance(self.estimator, FrozenEstimator):
            # Saving the whole ensemble would undo the pruning, so only its settings go along.
            state["estimator"] = FrozenEstimator(clone(thaw(self.estimator)))
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(thaw(self.estimator), ENSEMBLES):  # anything else is for `fit` to refuse
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags


class PrunedEnsembleClassifier(ClassifierMixin, PrunedEnsemble):
    """The few members of an ensemble of classifiers that predict best together.

    The members and their weights minimise the squared error on the probability simplex.

    Parameters
    ----------
    estimator : forest, bagging or voting ensemble
        `fit` trains a copy. It selects on out-of-bag predictions, or where there are none, on a
        quarter of the rows that it holds out. A `FrozenEstimator` is pruned on the data given,
        which should be new to it.
    n_members : int or None
        The most members to keep.
    max_nodes : int, optional
        The most nodes in all kept trees together.
    refit_leaves : bool or "free"
        Then refit the kept trees' leaf values together. With True a leaf stays a probability
        vector, or within the targets' range. "free" lifts that limit, which is more accurate with
        many classes; `to_sklearn()` then gives the same labels, but scores that are not clipped.
    random_state : int, optional
        Seeds the held-out part, and the ensemble unless it has a seed of its own.

    Attributes
    ----------
    estimators_ : list
        The kept members. No others are stored.
    weights_ : array
        Their weights, which are positive and add up to 1.
    indices_ : array
        Their places in the ensemble.
    n_nodes_ : int
        Their nodes, if they are trees.
    selected_on_ : "out-of-bag", "held-out" or "given"
    """

    def predict_proba(self, X: Any) -> Floats:
        """The weighted mean of the kept members' probabilities."""
        z = self._combine(X)
        outside = z.min(axis=1) < 0  # only with free leaves
        z[outside] = project_rows(z[outside])
        return np.minimum(z, 1.0)  # the weights add up to 1 only to rounding

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class PrunedEnsembleRegressor(RegressorMixin, PrunedEnsemble):
    """The few members of an ensemble of regressors that predict best together.

    The parameters and attributes are those of `PrunedEnsembleClassifier`.
    """

    def predict(self, X: Any) -> Floats:
        """The weighted mean of the kept members' predictions."""
        return self._combine(X)[:, 0]
