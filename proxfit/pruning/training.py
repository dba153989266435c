"""The ensemble that is to be pruned, trained if need be, and paired with its rows."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, check_random_state, indexable
from sklearn.utils.validation import check_is_fitted

from proxfit._utils import checks
from proxfit.arrays import Floats, Index, Mask
from proxfit.pruning.class_weights import row_weights
from proxfit.pruning.holdout import hold_out
from proxfit.pruning.members import (
    VOTING,
    check_features,
    check_fitted_ensemble,
    ensemble_classes,
    row_count,
    thaw,
)
from proxfit.pruning.readers import is_boosted

#: The share of the rows that is kept from an ensemble that leaves none out of its bags.
HELD_OUT = 0.25


def warn_of_retraining(estimator: Any) -> None:
    """Warn if a copy is about to be trained in place of an ensemble or voters that are fitted."""
    if isinstance(estimator, FrozenEstimator):
        return
    trained = _trained_parts(estimator)
    if trained and _is_fitted(estimator):
        what, remedy = f"the {type(estimator).__name__} is", "it"
    elif any(map(_is_fitted, trained)):
        what, remedy = "some voters are", "each of them"
    else:
        return
    warnings.warn(
        f"{what} already fitted, but a fresh copy is trained and pruned. To prune what is fitted, "
        f"wrap {remedy} in sklearn.frozen.FrozenEstimator and pass rows that are new to it.",
        stacklevel=4,
    )


def _trained_parts(ensemble: Any) -> list[Any]:
    """What fitting an ensemble trains: the whole of it, or the voters that are not frozen."""
    if not isinstance(ensemble, VOTING):
        return [ensemble]
    return [m for _, m in ensemble.estimators if m != "drop" and not isinstance(m, FrozenEstimator)]


def _is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


@dataclass(frozen=True)
class Trained:
    """A fitted ensemble, and the rows to prune it on."""

    ensemble: Any
    X: Any
    #: Numbers, or positions among the `classes`.
    y: NDArray[Any]
    classes: NDArray[Any] | None
    #: Sample weights times class weights, with a mean of 1.
    weight: Floats
    selected_on: str
    #: The rows that were kept from the ensemble.
    held: Index | None
    #: For each member, the rows that were not in its bag.
    unseen: Mask | None
    #: Trains another such ensemble on some of the rows. For a frozen one it gives that again.
    retrain: Callable[[Index], Any]


def train(
    estimator: Any,
    X: Any,
    y: NDArray[Any],
    sample_weight: Any,
    rng: np.random.Generator,
    *,
    judged: bool,
) -> Trained:
    """Train a copy, unless it is frozen.

    If its members are to be `judged`, that takes rows that their bags or their training left out.
    """
    X, y = indexable(X, y)
    weight, held, unseen = positive_weights(sample_weight, row_count(X)), None, None
    if not weight.all():
        counted = np.flatnonzero(weight)
        X, y, weight = _safe_indexing(X, counted), y[counted], weight[counted]
    given = X, y, weight

    def fitted(rows: Index | None = None) -> Any:
        own = given if rows is None else [_safe_indexing(part, rows) for part in given]
        options = {} if sample_weight is None else {"sample_weight": own[2]}
        return _seeded(estimator, rng).fit(*own[:2], **options)

    if isinstance(estimator, FrozenEstimator):
        ensemble, selected_on = thaw(estimator), "given"
    elif not _trained_parts(estimator):
        ensemble, selected_on = clone(estimator).fit(X, y), "given"
    elif not judged:
        ensemble, selected_on = fitted(), "training"
    elif _leaves_rows_out(estimator, weight):
        ensemble, selected_on = fitted(), "out-of-bag"
        unseen = np.ones((len(ensemble.estimators_), len(y)), dtype=bool)
        for row, drawn in zip(unseen, ensemble.estimators_samples_, strict=True):
            row[drawn] = False
    else:
        rows, held = hold_out(y if is_classifier(estimator) else np.zeros(len(y)), HELD_OUT, rng)
        ensemble, selected_on = fitted(rows), "held-out"
    (_check_boosted_columns if is_boosted(ensemble) else check_fitted_ensemble)(ensemble, X)
    classes = None
    if is_classifier(ensemble):
        classes = ensemble.classes_ if is_boosted(ensemble) else ensemble_classes(ensemble)
        if len(known := _known_rows(y, classes)) < len(y):
            X, y, weight = _safe_indexing(X, known), y[known], weight[known]
        y = np.searchsorted(classes, y)
        weight = weight * row_weights(ensemble, classes, y)
    retrain = (lambda _: ensemble) if selected_on == "given" else fitted
    return Trained(
        ensemble, X, y, classes, weight / weight.mean(), selected_on, held, unseen, retrain
    )


def positive_weights(sample_weight: Any, rows: int) -> Floats:
    """A weight for each row, of which some are above 0."""
    weight = checks.weights(sample_weight, rows)
    if rows and not weight.any():
        raise ValueError("sample_weight is zero in every row")
    return weight


def generator(random_state: Any) -> np.random.Generator:
    """A generator for any kind of `random_state`."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, Integral):
        checks.count("random_state", random_state, 0)
    return np.random.default_rng(check_random_state(random_state).randint(2**31))


def _seeded(estimator: Any, rng: np.random.Generator) -> Any:
    """An unfitted copy, with a seed wherever it has none."""
    params = estimator.get_params()
    unset = [key for key in params if key.split("__")[-1] == "random_state" and params[key] is None]
    return clone(estimator).set_params(**{key: int(rng.integers(2**31)) for key in unset})


def _leaves_rows_out(ensemble: Any, weight: Floats) -> bool:
    """Whether each member misses a fair sample of at least a third of the rows."""
    drawn = getattr(ensemble, "max_samples", None) or 1.0
    share = int(drawn) / len(weight) if isinstance(drawn, Integral) else drawn
    # Weights may steer the draw and set its size, and then a heavy row is never left out.
    fair = getattr(ensemble, "class_weight", None) is None and (weight == 1).all()
    return bool(getattr(ensemble, "bootstrap", False) and fair and share <= 1)


def _check_boosted_columns(model: Any, X: Any) -> None:
    """XGBoost and LightGBM keep names as text. The latter drops spaces, or makes names up."""
    theirs = list(getattr(model, "feature_names_in_", ()))
    ours = [str(name) for name in getattr(X, "columns", ())]
    spellings = ours, [re.sub(r"\s", "_", name) for name in ours]
    if not (ours and theirs in (*spellings, [f"Column_{i}" for i in range(len(ours))])):
        check_features(model, X, "the ensemble")


def _known_rows(y: NDArray[Any], classes: NDArray[Any]) -> Index:
    strange = [label for label in np.unique(y).tolist() if label not in classes.tolist()]
    if not strange:
        return np.arange(len(y))
    rows = np.flatnonzero(~np.isin(y, strange))
    message = f"y has the labels {strange[:5]}, but the ensemble knows {classes[:5].tolist()}"
    if not len(rows):
        raise ValueError(message)
    warnings.warn(f"{message}; those rows are ignored", stacklevel=5)
    return rows
