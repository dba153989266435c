"""A bare list of classifiers. It lacks what an ensemble records about its members, so the labels
that they predict and the columns that they read are checked against the data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from proxfit.arrays import Floats, Index, Mask
from proxfit.pruning.members import Members, check_classifiers, check_features, thaw, union
from proxfit.pruning.redrawn import SIGNIFICANT, read_other_columns

#: Rows on which a list is checked.
SAMPLE = 2000
ADVICE = "If they come from an ensemble, pass it instead: it knows their labels and their columns."


def listed_members(
    given: Any, X: Any, y: NDArray[Any], stated: NDArray[Any] | None
) -> tuple[Members, NDArray[Any]]:
    """The members of a list, and all classes that they or `y` know.

    `stated` are the labels of every member's columns of probabilities, if the caller knows them.
    """
    if not isinstance(given, list | tuple | np.ndarray):
        raise TypeError(
            "estimators must be a list of fitted classifiers, or a fitted forest, bagging or "
            f"voting ensemble, got {type(given).__name__}. PrunedEnsembleClassifier takes "
            "boosted models."
        )
    if not len(given):
        raise ValueError("estimators is empty")
    estimators = [thaw(member) for member in given]
    check_classifiers(estimators, labelled=stated is None)
    for i, member in enumerate(estimators):
        check_features(member, X, f"member {i}")
    known, present = [_labels(member, stated, X) for member in estimators], np.unique(y)
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:SAMPLE])
    for group in _numbered_groups(known, present) if stated is None else ():
        codes = [known[i].astype(np.intp) for i in group]
        count = 1 + int(np.concatenate(codes).max())
        some = Members([estimators[i] for i in group], [None] * len(group), [*codes], count)
        names = _names(some, present, _safe_indexing(some.prepare(X), rows), y[rows])
        for i, own in zip(group, codes, strict=True):
            known[i] = names[own]
    classes = union(known, y)
    columns: list[Index | None] = [np.searchsorted(classes, own) for own in known]
    members = Members(estimators, [None] * len(known), columns, len(classes))
    if read_other_columns(estimators, known, _safe_indexing(members.prepare(X), rows), y[rows]):
        raise ValueError(
            "the members were not fitted on the columns of X in this order: what they stored about "
            "their training data matches other columns, as after bagging with bootstrap_features. "
            + ADVICE
        )
    return members, classes


def _labels(member: Any, stated: NDArray[Any] | None, X: Any) -> NDArray[Any]:
    """The labels of a member's columns of probabilities."""
    if stated is None:
        return np.asarray(member.classes_)
    own = getattr(member, "classes_", None)
    count = np.shape(member.predict_proba(_safe_indexing(X, [0])))[1] if own is None else len(own)
    if count != len(stated):
        raise ValueError(
            f"classes has {len(stated)} labels, but a member ({type(member).__name__}) gives "
            f"{count} probabilities. Leave it out if the members know different classes."
        )
    return stated


def _numbered_groups(known: list[NDArray[Any]], present: NDArray[Any]) -> list[list[int]]:
    """Members that together call the classes 0, 1, 2, ..., where `y` has other labels.

    An ensemble's members do so whatever it was given: a forest's in floats, others in integers.
    """
    labels, groups = present.tolist(), []
    counted = labels == list(range(len(labels)))
    for kind in "fi":
        group = [
            i
            for i, own in enumerate(known)
            if own.dtype.kind == kind and (counted or own.tolist() != labels)
        ]
        codes = sorted({code for i in group for code in known[i].tolist()})
        if group and codes == list(range(len(codes))) and codes != labels:
            groups.append(group)
    return groups


def _names(members: Members, present: NDArray[Any], X: Any, y: NDArray[Any]) -> NDArray[Any]:
    """The label that each of the members' numbers stands for. The data can only refute it."""
    codes = np.arange(members.outputs)
    theirs, ours = set(codes.tolist()), set(present.tolist())
    # A forest that never saw one of the labels numbers the others without a gap.
    forest = members.trees and members.estimators[0].classes_.dtype.kind == "f"
    names = None
    if len(ours) == len(theirs):
        names = present
    elif ours < theirs or (theirs < ours and not forest):
        names = codes
    if names is None or _refuted(members, X, y == names[:, None]):
        raise ValueError(
            f"the members number their {len(codes)} classes from 0, but y has labels such as "
            f"{present[:5].tolist()}, which do not say what each number stands for. {ADVICE}"
        )
    return names


def _refuted(members: Members, X: Any, in_class: Mask) -> bool:
    """Whether a label and another class than its own are each other's best match."""
    present = np.flatnonzero(in_class.any(axis=1))
    if len(present) < (1 if members.trees else 2):  # a rare class alone looks like the common one
        return False
    lift = members.combine(X, np.ones(len(members))) / _class_shares(members)
    mean = np.array([lift[in_class[code]].mean(axis=0) for code in present])
    best = mean.argmax(axis=1)
    mutual = mean.argmax(axis=0)[best] == np.arange(len(present))
    # A missing class shifts all that follow it alike, so their rows give evidence together.
    for shift in set((best - present)[mutual].tolist()) - {0}:
        codes, rows = np.nonzero(in_class)
        shifted = np.isin(codes, present[mutual & (best - present == shift)])
        own, other = (lift[rows[shifted], codes[shifted] + step] for step in (0, shift))
        signs = np.sign(other - own)
        if signs.sum() > SIGNIFICANT * np.linalg.norm(signs):
            return True
    return False


def _class_shares(members: Members) -> Floats:
    """The classes' shares of the training rows, up to a factor. Only trees store them."""
    shares = np.full(members.outputs, 1e-9)
    if members.trees:
        for tree, columns in zip(members.estimators, members.columns, strict=True):
            shares[columns] += tree.tree_.value[0, 0]
    return shares
