"""What can be pruned and refitted, as far as an ensemble's settings tell before any training."""

from typing import Any

from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.tree import BaseDecisionTree

from proxfit.pruning.members import ENSEMBLES, require_fitted, thaw
from proxfit.pruning.readers import is_boosted, is_monotone


def check_ensemble(estimator: Any, *, classifies: bool) -> None:
    """Refuse, before any training, what cannot be pruned."""
    ensemble = thaw(estimator)
    if isinstance(ensemble, list | tuple):
        raise ValueError(
            "estimator must be an ensemble, not a list of members: pass the ensemble itself, in a "
            "FrozenEstimator if it is fitted. ProxPruningClassifier takes a list of classifiers."
        )
    known = isinstance(ensemble, ENSEMBLES) or is_boosted(ensemble)
    if not known or is_classifier(ensemble) != classifies:
        name = type(ensemble).__name__
        advice = ". Use its library's scikit-learn class." * (name == "Booster")
        raise ValueError(
            "estimator must be a random forest, extra-trees, bagging, voting or gradient-boosting "
            f"{'classifier' if classifies else 'regressor'}, got {name}{advice}"
        )
    if isinstance(estimator, FrozenEstimator):
        require_fitted(ensemble, "the frozen ensemble, which a saved model does not keep,")
    for member in _members(ensemble):
        if classifies and not hasattr(member, "predict_proba"):
            name = type(member).__name__
            raise ValueError(f"the member {name} has no predict_proba, which pruning needs")


def non_tree(ensemble: Any) -> str | None:
    """The name of a member that is not a tree, if there is one."""
    others = (m for m in _members(ensemble) if not isinstance(m, BaseDecisionTree))
    return next((type(member).__name__ for member in others), None)


def why_no_refit(ensemble: Any) -> str | None:
    """What keeps this ensemble's leaves from being refitted, if anything does."""
    if name := non_tree(ensemble):
        return f"refit_leaves needs members that are decision trees, got {name}"
    if any(map(is_monotone, [ensemble, *_members(ensemble)])):
        return "refit_leaves would break the trees' monotone constraints (monotonic_cst)"
    return None


def _members(ensemble: Any) -> list[Any]:
    """The estimators that an ensemble was given to train."""
    if is_boosted(ensemble):
        return []
    named = getattr(ensemble, "estimators", None) or [("", ensemble.estimator)]
    return [thaw(member) for _, member in named if member not in (None, "drop")]
