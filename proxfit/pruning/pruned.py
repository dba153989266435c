"""scikit-learn estimators that train an ensemble and prune it to a budget."""

import copy
import math
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import column_or_1d

from proxfit import inputs
from proxfit._utils import checks
from proxfit.arrays import Floats
from proxfit.penalties.simplex import project_rows
from proxfit.pruning.base import Pruner, PruningClassifier
from proxfit.pruning.budget import Budget
from proxfit.pruning.c_source import c_source
from proxfit.pruning.eligibility import check_ensemble, non_tree, why_no_refit
from proxfit.pruning.forests import plain_forest
from proxfit.pruning.functions import node_regularizer
from proxfit.pruning.members import ENSEMBLES, FORESTS, Members, labels, thaw
from proxfit.pruning.packing import byte_count
from proxfit.pruning.pool import MemberPool
from proxfit.pruning.readers import is_boosted, read_members
from proxfit.pruning.splits import SplitPool
from proxfit.pruning.task import inverse_link
from proxfit.pruning.training import generator, train, warn_of_retraining
from proxfit.pruning.trees import Trees, prepare

#: The most members that are kept when no budget is given; of a boosted model, for each score.
DEFAULT_MEMBERS = 16


class PrunedEnsemble(Pruner):
    """What the classifier and the regressor share."""

    #: The array form that predicts. With None the members do.
    _trees: Trees | None = None

    def __init__(
        self,
        estimator: Any,
        n_members: int | str | None = "auto",
        max_nodes: int | None = None,
        refit_leaves: bool | str = "auto",
        random_state: Any = None,
        max_bytes: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_members = n_members
        self.max_nodes = max_nodes
        self.refit_leaves = refit_leaves
        self.random_state = random_state
        self.max_bytes = max_bytes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the ensemble, unless it is frozen, and prune it.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, p)
            Whatever the ensemble takes.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            It weighs the rows in training, in selection and in refitting. For a frozen ensemble,
            give weights of the kind that it was trained with.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the ensemble cannot be pruned as asked, nothing fits the budget, a frozen ensemble
            has other columns or labels, or the index of `y` is X's in another order.

        Warns
        -----
        UserWarning
            If what is about to be trained is already fitted.

        Examples
        --------
        >>> from sklearn.datasets import load_breast_cancer
        >>> from sklearn.ensemble import GradientBoostingClassifier
        >>> from proxfit.pruning import PrunedEnsembleClassifier
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> boosted = GradientBoostingClassifier(n_estimators=10)
        >>> model = PrunedEnsembleClassifier(boosted, max_nodes=30)
        >>> model.fit(X, y, sample_weight=2 - y).n_nodes_ <= 30
        True
        """
        return self._adopt(self._pool(X, y, sample_weight), X)

    def _budget(self, scores: int = 1) -> Budget:
        sizes = {"max_nodes": self.max_nodes, "max_bytes": self.max_bytes}
        limits = [math.inf if n is None else checks.count(name, n) for name, n in sizes.items()]
        if isinstance(self.n_members, str) and self.n_members == "auto":
            return Budget(
                DEFAULT_MEMBERS * scores if min(limits) == math.inf else math.inf, *limits
            )
        most = math.inf if self.n_members is None else checks.count("n_members", self.n_members)
        return Budget(most, *limits)

    def _check_settings(self) -> bool | str:
        """Refuse bad settings, and return what `refit_leaves` comes to."""
        budget, ensemble = self._budget(), thaw(self.estimator)
        modes = {mode: mode for mode in ("auto", True, False, "free")}
        refit: Any = checks.choice("refit_leaves", self.refit_leaves, modes)
        check_ensemble(self.estimator, classifies=is_classifier(self))
        if self.max_bytes is not None and (name := non_tree(ensemble)):
            raise ValueError(f"max_bytes needs members that are decision trees, got {name}")
        if (reason := why_no_refit(ensemble)) and refit not in ("auto", False):
            raise ValueError(reason)
        if reason or not refit:
            return False
        if is_boosted(ensemble):
            return "free"
        if refit != "auto":
            return refit
        return "free" if self.max_bytes is not None else budget.limits_size

    def _pool(self, X: Any, y: Any, sample_weight: Any) -> MemberPool | SplitPool:
        refit, rng = self._check_settings(), generator(self.random_state)
        if y is None:
            raise ValueError("pruning requires y to be passed, but the target y is None")
        inputs.check_rows(X=X, y=y, sample_weight=sample_weight)
        warn_of_retraining(self.estimator)
        if is_classifier(self):
            y = labels(y)
        else:
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
            y = column_or_1d(y, warn=True)
        given = self.estimator, X, y, sample_weight, rng
        if is_boosted(thaw(self.estimator)) or (refit == "free" and self._budget().limits_size):
            return SplitPool(train(*given, judged=False), refit, rng)
        return MemberPool(train(*given, judged=True), refit)

    def _adopt(self, pool: MemberPool | SplitPool, X: Any) -> Self:
        trained = pool.trained
        scores = len(pool.trees.bias) if is_boosted(trained.ensemble) else 1
        self.indices_, members, weights, self._trees = pool.choose(self._budget(scores))
        self._keep(X, members, weights, trained.classes)
        self._allow_nan = get_tags(trained.ensemble).input_tags.allow_nan
        self.selected_on_, self.refit_leaves_ = pool.selected_on, pool.refit
        return self

    def _combine(self, X: Any) -> Floats:
        if self._trees is None:
            return super()._combine(X)
        seen = prepare(X, allow_nan=self._allow_nan)
        inputs.match_columns(self, X)
        return inverse_link(self._trees.link, self._trees.scores(seen))

    def _array_form(self) -> Trees:
        self._require_members()
        if self._trees is not None:
            return self._trees
        if not (members := Members(self.estimators_, *self._layout)).trees:
            raise ValueError("only members that are decision trees have a form in C")
        return read_members(members, self.weights_)

    @property
    def n_nodes_(self) -> int:
        """The kept splits and leaves."""
        self._require_members()
        if self._trees is not None:
            return self._trees.node_count
        try:
            return sum(map(node_regularizer, self.estimators_))
        except ValueError as error:
            raise AttributeError(error) from None

    @property
    def n_bytes_(self) -> int:
        """The size of the tables in `to_c`'s file."""
        self._require_members()
        try:
            trees = self._array_form()
        except ValueError as error:
            raise AttributeError(error) from None
        return byte_count(trees, trees.step > 0)

    def to_c(self, name: str = "model") -> str:
        """The model as one C99 file, which allocates nothing and needs no library.

        It defines `name_predict(const float *x)`, which returns the class's index in `classes_`
        as an `int` or the prediction as a `float`; and `name_scores(const float *x, float *out)`.
        A missing value in `x` is NaN. The file's first comment says what the scores are.

        Parameters
        ----------
        name : str
            A C identifier. Every name in the file starts with it.

        Returns
        -------
        str
            The source. Its tables take `n_bytes_`.

        Raises
        ------
        ValueError
            If `name` is not a C identifier, or the members are not trees.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> from proxfit.pruning import PrunedEnsembleClassifier
        >>> model = PrunedEnsembleClassifier(RandomForestClassifier(8), max_bytes=128)
        >>> source = model.fit(*load_iris(return_X_y=True)).to_c("iris")
        >>> "int iris_predict(const float *x)" in source, model.n_bytes_ <= 128
        (True, True)
        """
        trees, classes = self._array_form(), getattr(self, "classes_", None)
        return c_source(trees, name, self.n_features_in_, inputs.fitted_names(self), classes)

    def to_sklearn(self) -> Any:
        """A plain forest of the kept trees that predicts the same and loads without proxfit.

        The weights are folded into the trees' values, so one tree alone is no longer to scale. A
        classifier's leaves still add up to 1, so converters such as skl2onnx keep the weights.

        Returns
        -------
        forest
            Fitted, and of the class of `estimator`.

        Raises
        ------
        ValueError
            If `estimator` is not a random forest or extra trees; or for a classifier, if its leaves
            are quantised, or free with two classes. A converter would change those decisions.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> from proxfit.pruning import PrunedEnsembleClassifier
        >>> model = PrunedEnsembleClassifier(RandomForestClassifier(8), n_members=1)
        >>> model.fit(*load_iris(return_X_y=True)).to_sklearn().n_estimators
        1
        """
        self._require_members()
        if not isinstance(original := thaw(self.estimator), FORESTS):
            raise ValueError(
                f"to_sklearn needs a random forest or extra trees, got {type(original).__name__}. "
                "Any ensemble of trees can be exported with to_c."
            )
        if is_classifier(self) and self._trees is not None and self._trees.step:
            raise ValueError(
                "leaves quantised under max_bytes give exact ties, which a plain forest would "
                "break by its rounding. Export with to_c, or fit with max_nodes."
            )
        if is_classifier(self) and self.refit_leaves_ == "free" and len(self.classes_) == 2:
            raise ValueError(
                "free leaves can be negative, and ONNX then reads a forest of two classes by "
                "another rule. Export with to_c, or fit with refit_leaves=True."
            )
        forest = plain_forest(original, self.estimators_, self.weights_)
        for name in ("n_features_in_", "feature_names_in_", "classes_"):
            if hasattr(self, name):
                setattr(forest, name, copy.copy(getattr(self, name)))
        if is_classifier(self):
            forest.n_classes_ = len(self.classes_)
        return forest

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "max_bytes" not in state:  # stored by release 0.1.0
            fitted = {"refit_leaves_": state["refit_leaves"]} if "weights_" in state else {}
            state = state | fitted | {"max_bytes": None}
        super().__setstate__(state)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if hasattr(self, "estimators_") and isinstance(self.estimator, FrozenEstimator):
            # Saving the whole ensemble would undo the pruning, so only its settings go along.
            state["estimator"] = FrozenEstimator(clone(thaw(self.estimator)))
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        ensemble = thaw(self.estimator)
        if isinstance(ensemble, ENSEMBLES) or is_boosted(ensemble):  # `fit` refuses anything else
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags


class PrunedEnsembleClassifier(PruningClassifier, PrunedEnsemble):
    """The members or the splits of an ensemble of classifiers that predict best within a budget.

    Parameters
    ----------
    estimator : forest, bagging, voting or gradient-boosted classifier
        The last may be scikit-learn's, XGBoost's or LightGBM's. `fit` trains a copy, and judges it
        on out-of-bag or held-out rows. A `FrozenEstimator` is pruned on the data given, which
        should be new to it. Class weights, of the ensemble or its members, weigh the rows.
    n_members : int, "auto" or None
        The most members to keep. "auto" is no limit under `max_nodes` or `max_bytes`. Otherwise it
        is 16, and for a boosted model of more than two classes, 16 for each.
    max_nodes : int, optional
        The most splits and leaves in all. Trees are cut back to fit.
    refit_leaves : bool, "free" or "auto"
        Refit the kept leaves together. With True a forest's leaf stays a probability vector, or
        within the targets' range, and a boosted model's takes any value. "free" is any value for
        both, which is more accurate. "auto" is True for a boosted model. For a forest it is "free"
        under `max_bytes`, True under `max_nodes`, and otherwise False. It is False wherever a
        refit is impossible, as under monotone constraints.
    random_state : int, optional
        Seeds the held-out part, and the ensemble unless it has a seed of its own.
    max_bytes : int, optional
        The largest `n_bytes_`. The leaves are then quantised, and `predict` uses those values.

    Attributes
    ----------
    estimators_ : list
        The kept members, cut back and refitted. No others are stored. A boosted model's are arrays
        of nodes, not estimators.
    weights_ : array
        Their weights, which add up to 1. A boosted model's are all 1.
    indices_ : array
        Their places in the ensemble.
    n_nodes_, n_bytes_ : int
        The kept splits and leaves, and the size of `to_c`'s tables, if the members are trees.
    refit_leaves_ : bool or "free"
        How the leaves were refitted.
    selected_on_ : "out-of-bag", "held-out", "given" or "training"
        The rows that the choice was judged on.
    classes_ : array
        The ensemble's labels.

    References
    ----------
    Buschjäger and Morik (2023). Joint leaf-refinement and ensemble pruning through L1
    regularization. Data Mining and Knowledge Discovery 37, 1230-1261.

    Ren, Cao, Wei and Sun (2015). Global refinement of random forest. CVPR, 723-730.

    Hassibi and Stork (1992). Second order derivatives for network pruning: Optimal Brain Surgeon.
    Advances in Neural Information Processing Systems, 164-171.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    >>> from proxfit.pruning import PrunedEnsembleClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> forest = RandomForestClassifier(32, random_state=0)
    >>> model = PrunedEnsembleClassifier(forest, n_members=4).fit(X, y)
    >>> model.num_estimators(), model.selected_on_
    (4, 'out-of-bag')
    >>> boosted = HistGradientBoostingClassifier(max_iter=20)
    >>> small = PrunedEnsembleClassifier(boosted, max_bytes=128, random_state=0).fit(X, y)
    >>> small.n_bytes_ <= 128, small.score(X, y) > 0.95
    (True, True)
    """

    def _probabilities(self, z: Floats) -> Floats:
        if self._trees is not None:
            votes = self._trees.link == "vote"
            if z.shape[1] < len(self.classes_):
                second = (1 + z.clip(-1, 1)) / 2 if votes else z
                return np.hstack([1 - second, second])
            return project_rows(z) if votes else z
        outside = z.min(axis=1) < 0  # only with free leaves
        z[outside] = project_rows(z[outside])
        return np.minimum(z, 1.0)  # the weights add up to 1 only to rounding


class PrunedEnsembleRegressor(RegressorMixin, PrunedEnsemble):
    """The members or the splits of an ensemble of regressors that predict best within a budget.

    Parameters
    ----------
    estimator : forest, bagging, voting or gradient-boosted regressor
        The last may be scikit-learn's, XGBoost's or LightGBM's. `fit` trains a copy, unless it is
        a `FrozenEstimator`.
    n_members : int, "auto" or None
        The most members to keep. "auto" is no limit under `max_nodes` or `max_bytes`. Otherwise it
        is 16.
    max_nodes : int, optional
        The most splits and leaves in all. Trees are cut back to fit.
    refit_leaves : bool, "free" or "auto"
        Refit the kept leaves together. With True a forest's leaf stays
        within the targets' range, and a boosted model's takes any value. "free" is any value for
        both, which is more accurate. "auto" is True for a boosted model. For a forest it is "free"
        under `max_bytes`, True under `max_nodes`, and otherwise False. It is False wherever a
        refit is impossible, as under monotone constraints.
    random_state : int, optional
        Seeds the held-out part, and the ensemble unless it has a seed of its own.
    max_bytes : int, optional
        The largest `n_bytes_`. The leaves are then quantised, and `predict` uses those values.

    Attributes
    ----------
    estimators_ : list
        The kept members, cut back and refitted. No others are stored. A boosted model's are arrays
        of nodes, not estimators.
    weights_ : array
        Their weights, which add up to 1. A boosted model's are all 1.
    indices_ : array
        Their places in the ensemble.
    n_nodes_, n_bytes_ : int
        The kept splits and leaves, and the size of `to_c`'s tables, if the members are trees.
    refit_leaves_ : bool or "free"
        How the leaves were refitted.
    selected_on_ : "out-of-bag", "held-out", "given" or "training"
        The rows that the choice was judged on.

    References
    ----------
    Buschjäger and Morik (2023). Joint leaf-refinement and ensemble pruning through L1
    regularization. Data Mining and Knowledge Discovery 37, 1230-1261.

    Ren, Cao, Wei and Sun (2015). Global refinement of random forest. CVPR, 723-730.

    Hassibi and Stork (1992). Second order derivatives for network pruning: Optimal Brain Surgeon.
    Advances in Neural Information Processing Systems, 164-171.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from proxfit.pruning import PrunedEnsembleRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = RandomForestRegressor(32, max_depth=3, random_state=0)
    >>> model = PrunedEnsembleRegressor(forest, max_nodes=60).fit(X, y)
    >>> model.n_nodes_ <= 60, model.score(X, y) > 0.5
    (True, True)
    """

    def predict(self, X: Any) -> Floats:
        """The pruned ensemble's prediction.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, p)

        Returns
        -------
        array of shape (n,)

        Raises
        ------
        ValueError
            If `X` does not have the fitted columns in their order.
        """
        return self._combine(X)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, p)
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        float

        Raises
        ------
        ValueError
            If a pandas index holds the labels of X's in another order.
        """
        inputs.check_rows(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))
