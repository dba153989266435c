"""The objective in long double, straight from its definition. It shares no code with proxfit."""

from typing import Any

import numpy as np
import scipy.sparse as sp

WIDE = np.longdouble


def row_losses(loss: Any, z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's loss. `loss` is a name, or a Huber object."""
    if loss == "squared":
        return (z - y) ** 2 / 2
    if loss == "logistic":
        return np.logaddexp(0, (1 - 2 * y) * z)
    if loss == "poisson":
        return np.exp(z) - y * z
    if loss == "squared_hinge":
        return np.maximum(1 - (2 * y - 1) * z, 0) ** 2
    if loss == "multinomial":
        return np.logaddexp.reduce(z - z[np.arange(len(y)), y.astype(int)][:, None], axis=1)
    delta, r = getattr(loss, "delta", 1.0), np.abs(z - y)
    return np.where(r <= delta, r**2 / 2, delta * (r - delta / 2))


def penalty_value(penalty: Any, w: np.ndarray, sd: Any) -> Any:
    """The value of an ElasticNet or a GroupElasticNet, from its settings."""
    v, ratio = sd * w, WIDE(penalty.l1_ratio)
    if hasattr(penalty, "groups"):
        groups = [np.asarray(penalty.groups) == g for g in set(penalty.groups)]
        norms = sum(np.sqrt(g.sum() * (v[..., g] ** 2).sum(axis=-1)).sum() for g in groups)
        return penalty.alpha * (ratio * norms + (1 - ratio) / 2 * (v**2).sum())
    if penalty.lower is not None and (w < penalty.lower).any():
        return np.inf
    if penalty.upper is not None and (w > penalty.upper).any():
        return np.inf
    factor = 1 if penalty.factor is None else penalty.factor
    return penalty.alpha * (factor * (ratio * np.abs(v) + (1 - ratio) / 2 * v**2)).sum()


def objective(case: dict[str, Any], coef: Any, intercept: Any) -> tuple[Any, Any]:
    """The objective for the arguments `case` of a Problem, and its own rounding error."""
    X = case["X"].astype(np.float64).toarray() if sp.issparse(case["X"]) else case["X"]
    s = np.ones(len(X)) if case.get("sample_weight") is None else case["sample_weight"]
    offset = np.zeros(len(X)) if case.get("offset") is None else case["offset"]
    X, y, offset, s = (np.asarray(a)[s > 0].astype(WIDE) for a in (X, case["y"], offset, s))
    s, w, b = s / s.sum(), np.asarray(coef, dtype=WIDE), np.asarray(intercept, dtype=WIDE)
    z = X @ w.T + b
    z = z + (offset if offset.ndim == z.ndim else offset[:, None])
    moved = X - X[s.argmax()]
    sd = np.sqrt(s @ (moved - s @ moved) ** 2) if case.get("standardize") else 1
    with np.errstate(all="ignore"):
        losses = row_losses(case["loss"], z, y)
        value = s @ losses + penalty_value(case["penalty"], w, sd)
        blur = 4 * np.finfo(WIDE).eps * (np.abs(X) @ np.abs(w.T) + np.abs(b) + np.abs(z))
        if z.ndim == 2:
            blur[np.arange(len(y)), y.astype(int)] *= -1
        moves = [np.abs(row_losses(case["loss"], z + sign * blur, y) - losses) for sign in (1, -1)]
        return value, s @ np.maximum(*moves) + 16 * np.finfo(WIDE).eps * abs(value)
