"""The objective in long double, straight from its definition. It shares no code with proxfit."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import log_ndtr

WIDE = np.longdouble


def name_of(loss: Any) -> str:
    """A loss object's class, in the style of the names."""
    return loss if isinstance(loss, str) else type(loss).__name__.lower().replace("veb", "ve_b")


def row_losses(loss: Any, z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's loss. `loss` is a name or an object."""
    match name_of(loss):
        case "gamma":
            return y * np.exp(-z) + z
        case "tweedie":
            q = WIDE(getattr(loss, "power", 1.5))
            return np.exp((2 - q) * z) / (2 - q) - y * np.exp((1 - q) * z * (y > 0)) / (1 - q)
        case "negative_binomial":
            k = WIDE(getattr(loss, "dispersion", 1.0))
            return (y + 1 / k) * np.logaddexp(0, z + np.log(k)) - y * z
        case "probit":
            z = z.astype(np.float64)
            return -y * log_ndtr(z) - (1 - y) * log_ndtr(-z)
        case "logistic":
            return y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z)
        case "squared":
            return ((z - y) ** 2).sum(axis=tuple(range(1, z.ndim))) / 2
        case "poisson":
            return np.exp(z) - y * z
        case "squared_hinge":
            return np.maximum(1 - (2 * y - 1) * z, 0) ** 2
        case "multinomial":
            return np.logaddexp.reduce(z - z[np.arange(len(y)), y.astype(int)][:, None], axis=1)
    delta, r = getattr(loss, "delta", 1.0), np.abs(z - y)
    return np.where(r <= delta, r**2 / 2, delta * (r - delta / 2))


def _least(loss: Any, y: np.ndarray) -> np.ndarray:
    if name_of(loss) in ("logistic", "probit"):
        return -sum(share * np.log(share + (share == 0)) for share in (y, 1 - y))
    if name_of(loss) in ("poisson", "gamma", "tweedie", "negative_binomial"):
        return (y > 0) * row_losses(loss, np.log(y + (y == 0)), y)
    return np.zeros(len(y))


def event_losses(loss: Any, z: np.ndarray, y: np.ndarray, s: np.ndarray) -> np.ndarray:
    """Cox's loss at each event time, and its least value there, as two rows."""
    stratum = y[:, -1] if getattr(loss, "stratified", False) else np.zeros(len(y))
    *start, time, event = (y[:, :-1] if getattr(loss, "stratified", False) else y).T
    terms = []
    for own, now in {(stratum[i], time[i]) for i in np.flatnonzero(event)}:
        at_risk = (stratum == own) & (time >= now) & (start[0] < now if start else True)
        died = at_risk & (time == now) & (event == 1)
        m, total = died.sum(), s[died].sum()
        left = 1 - np.arange(m, dtype=WIDE) / m * (getattr(loss, "ties", "efron") == "efron")
        logs = z[at_risk] + np.log(s[at_risk] * np.where(died[at_risk], left[:, None], 1))
        value = total * np.logaddexp.reduce(logs, axis=1).mean() - s[died] @ z[died]
        terms.append((value, total * np.log(total * left).mean()))
    return np.array(terms).T


def penalty_value(penalty: Any, w: np.ndarray, sd: Any) -> Any:
    """The value of any of the penalties, from its settings. Groups are labels, or None."""
    v, alpha = np.atleast_2d(sd * w), WIDE(penalty.alpha)
    if hasattr(penalty, "gamma"):
        t, gamma = np.abs(v), penalty.gamma
        if type(penalty).__name__ == "MCP":
            curved = alpha * t - t**2 / (2 * gamma)
            return np.where(t <= gamma * alpha, curved, gamma * alpha**2 / 2).sum()
        curved = (2 * gamma * alpha * t - t**2 - alpha**2) / (2 * (gamma - 1))
        curved = np.where(t <= gamma * alpha, curved, alpha**2 * (gamma + 1) / 2)
        return np.where(t <= alpha, alpha * t, curved).sum()
    if not hasattr(penalty, "groups"):
        if (penalty.lower is not None and (w < penalty.lower).any()) or (
            penalty.upper is not None and (w > penalty.upper).any()
        ):
            return np.inf
        factor, ratio = 1 if penalty.factor is None else penalty.factor, WIDE(penalty.l1_ratio)
        return alpha * (factor * (ratio * np.abs(v) + (1 - ratio) / 2 * v**2)).sum()
    labels = np.arange(v.shape[1]) if penalty.groups is None else np.asarray(penalty.groups)
    total, ratio, tau = WIDE(0), WIDE(penalty.l1_ratio), WIDE(penalty.tau)
    for number, label in enumerate(sorted(set(labels))):
        part = v[:, labels == label]
        norms = np.sqrt(part.shape[1] * (part**2).sum(axis=None if penalty.across_outputs else 1))
        sparse = tau * np.abs(part).sum() + (1 - tau) * norms.sum()
        factor = 1 if penalty.factor is None else penalty.factor[number]
        total += factor * (ratio * sparse + (1 - ratio) / 2 * (part**2).sum())
    return alpha * total


def median(values: np.ndarray, weight: np.ndarray) -> Any:
    """The middle of the values that minimise the weighted distance to all."""
    distances = np.abs(values - values[:, None]) @ weight
    best = values[distances <= distances.min() * (1 + 1e-14)]
    return (best.min() + best.max()) / 2


class Score(NamedTuple):
    """An answer, scored."""

    #: The objective, less a constant if there are wild rows, and its own rounding error.
    value: Any
    error: Any
    #: The objective above its least value, with a modest amount for each wild row.
    stake: Any
    #: What the objective could move by when the scores are rounded in float64.
    rounding: Any


def score(case: dict[str, Any], coef: Any, intercept: Any, multiple: float = 1.0) -> Score:
    """Score an answer to `Problem(**case).times(multiple)`."""
    X = case["X"].astype(np.float64).toarray() if sp.issparse(case["X"]) else case["X"]
    s = np.ones(len(X)) if case.get("sample_weight") is None else case["sample_weight"]
    X, y, weight = (np.asarray(a)[s > 0].astype(WIDE) for a in (X, case["y"], s))
    offset = 0.0 if case.get("offset") is None else case["offset"][s > 0]
    loss, s, w = case["loss"], weight / weight.sum(), np.asarray(coef, dtype=WIDE)
    moved, name = X - X[s.argmax()], name_of(loss)
    sd = np.sqrt(s @ (moved - s @ moved) ** 2) if case.get("standardize") else 1
    X = moved if name == "cox" else X  # that loss ignores what is common to the scores
    z = X @ w.T + np.asarray(intercept, dtype=WIDE) + offset
    size = np.abs(X) @ np.abs(w.T) + np.abs(intercept) + np.abs(z) + 1 * (name != "squared")
    if name == "multinomial":
        size[np.arange(len(y)), y.astype(int)] *= -1
    if name == "cox":
        size *= np.where(y[:, -1 - getattr(loss, "stratified", False)] == 1, -1, 1)

    def terms(z: np.ndarray) -> np.ndarray:
        if name == "cox":
            return event_losses(loss, z, y, weight) / weight.sum()
        return s * np.array([row_losses(loss, z, y), _least(loss, y)])

    def error(eps: float) -> Any:
        moves = [np.abs(terms(z + sign * 4 * eps * size)[0] - losses) for sign in (1, -1)]
        cancelled = np.abs(losses).sum() + (s @ (y * size) if name == "negative_binomial" else 0)
        return np.maximum(*moves).sum() + 16 * eps * (abs(penalty) + abs(cancelled))

    with np.errstate(all="ignore"):
        (losses, least), penalty = terms(z), multiple * penalty_value(case["penalty"], w, sd)
        own = error(np.finfo(np.float64 if name == "probit" else WIDE).eps)
        # A probability this near to 1 cannot be told from it, nor such a mean from 0 beside others.
        sure = 3e-16 * (name != "squared") + 1e-13 * np.abs(least).sum()
        return Score(
            losses.sum() + penalty, own, (losses - least).sum() + penalty, error(1e-14) + sure
        )


def _less_a_constant(loss: Any, m: np.ndarray, offset: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`row_losses` at `m + offset`, without the part that a wild offset or target would add."""
    if loss == "poisson":
        return np.exp(m + offset) - y * m
    if loss == "logistic":
        m, offset = (1 - 2 * y) * m, (1 - 2 * y) * offset
        return np.where(offset > 0, m + np.logaddexp(0, -m - offset), np.logaddexp(0, m + offset))
    if loss == "multinomial":
        lowered = offset - offset.max(axis=1, keepdims=True)
        return np.logaddexp.reduce(m + lowered, axis=1) - m[np.arange(len(y)), y.astype(int)]
    if isinstance(loss, str):
        return row_losses(loss, m + offset, y)
    y = y - offset
    plain = row_losses(loss, m, y) - loss.delta * (np.abs(y) - loss.delta / 2)
    return np.where(np.sign(y) * (y - m) > loss.delta, -loss.delta * np.sign(y) * m, plain)


def score_wild(
    case: dict[str, Any], coef: Any, intercept: Any, multiple: float = 1.0, wild: Any = ()
) -> Score:
    """`score` where the rows `wild` are wild. It knows Huber's loss, and none with a setting."""
    X = case["X"].astype(np.float64).toarray() if sp.issparse(case["X"]) else case["X"]
    s = np.ones(len(X)) if case.get("sample_weight") is None else case["sample_weight"]
    offset = np.zeros(len(X)) if case.get("offset") is None else case["offset"]
    loss, wild = case["loss"], np.isin(np.arange(len(X)), wild)[s > 0]
    X, y, offset, s = (np.asarray(a)[s > 0].astype(WIDE) for a in (X, case["y"], offset, s))
    s, w, b = s / s.sum(), np.asarray(coef, dtype=WIDE), np.asarray(intercept, dtype=WIDE)
    if loss == "huber":
        distance = np.abs(y - offset - median(y - offset, s))
        loss = SimpleNamespace(delta=median(distance[distance > 0], s[distance > 0]) / 2)
    m = X @ w.T + b
    offset = offset if offset.ndim == m.ndim else offset[:, None] + 0 * m
    moved = X - X[s.argmax()]
    sd = np.sqrt(s @ (moved - s @ moved) ** 2) if case.get("standardize") else 1
    size = np.abs(X) @ np.abs(w.T) + np.abs(b) + np.abs(m + offset * ~_column(wild, m))
    if m.ndim == 2:
        size[np.arange(len(y)), y.astype(int)] *= -1

    def rows(m: np.ndarray) -> np.ndarray:
        losses = row_losses(loss, m + offset, y)
        losses[wild] = _less_a_constant(loss, m[wild], offset[wild], y[wild])
        return losses

    def error(eps: float) -> Any:
        moves = [np.abs(rows(m + sign * 4 * eps * size) - losses) for sign in (1, -1)]
        return s @ np.maximum(*moves) + 16 * eps * abs(penalty)

    with np.errstate(all="ignore"):
        losses, penalty = rows(m), multiple * penalty_value(case["penalty"], w, sd)
        heights = row_losses(loss, m + offset, y)
        if loss == "poisson":
            heights -= y - y * np.log(y + (y == 0))
        if loss not in ("squared", "squared_hinge"):
            modest = 100 * (1 + y.max() if isinstance(loss, str) else len(y) * loss.delta**2)
            heights[wild] = np.minimum(heights[wild], modest / s[wild].sum())
        own = error(np.finfo(WIDE).eps) + 16 * np.finfo(WIDE).eps * (s @ np.abs(losses))
        # A probability this near to 1 cannot be told from it, nor such a rate from 0 beside others.
        sure = 3e-16 * (loss in ("logistic", "multinomial", "squared_hinge"))
        sure += 1e-13 * (loss == "poisson" and not y.all()) * np.abs(size).max().clip(1, 1e3)
        return Score(s @ losses + penalty, own, s @ heights + penalty, error(1e-14) + sure)


def _column(mask: np.ndarray, like: np.ndarray) -> np.ndarray:
    return mask if like.ndim == 1 else mask[:, None]


def objective(case: dict[str, Any], coef: Any, intercept: Any) -> tuple[Any, Any]:
    """The objective for the arguments `case` of a Problem, and its own rounding error."""
    return (score_wild if case["loss"] == "huber" else score)(case, coef, intercept)[:2]
