"""Awkward problems for the search in `validation.fuzz`, each drawn from a seed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from proxfit.losses import Cox, Huber, NegativeBinomial, Tweedie
from proxfit.penalties import MCP, SCAD, ElasticNet, GroupElasticNet

LOSSES = ["squared", "huber", "poisson", "logistic", "multinomial", "squared_hinge"]
#: Seeds from this one on add one of `TWISTS` to their problem.
FIRST_TWISTED = 20_000
#: Seeds from this one on draw from `FAMILIES` instead, and use all of a group penalty's settings.
FIRST_FAMILY = 26_000
FAMILIES = ["gamma", "tweedie", "negative_binomial", "probit", "proportions", "responses", "groups"]
FAMILIES += ["cox", "start_stop", "concave"]
#: Seeds from this one on are plain again, with enough columns for the working sets of `screening`.
FIRST_WIDE = 31_000


@dataclass
class Draw:
    """The arguments of a Problem, and what is known about them."""

    case: dict[str, Any]
    #: The scale of y.
    unit: float
    #: Rows whose target or offset is absurd. They may not loosen the tolerance.
    wild: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))
    #: Two columns that are nearly equal.
    copies: tuple[int, int] | None = None
    #: Whether it is one of `FAMILIES`.
    family: bool = False


def draw_columns(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns of unit size, and the same as the problem gets them."""
    rho = rng.choice([0, 0.5, 0.99])
    Z = np.sqrt(1 - rho) * rng.standard_normal((n, p)) + np.sqrt(rho) * rng.standard_normal((n, 1))
    if rng.random() < 0.3:
        Z *= rng.random((n, p)) < 0.3
    X = Z.copy()
    if rng.random() < 0.25:
        X += 10 ** rng.uniform(0, 6, p) * (rng.random(p) < 0.3)
    X *= 10 ** [np.zeros(p), rng.uniform(-8, 8), rng.uniform(-8, 8, p)][rng.integers(3)]
    if rng.random() < 0.25:
        X[:, rng.integers(p)] = X[:, rng.integers(p)] * rng.choice([1, -1, 2])
    if rng.random() < 0.25:
        X[:, rng.integers(p)] = rng.choice([0, 1, 0.1, 1e8 / 3])
    return Z, X


def store(rng: np.random.Generator, X: np.ndarray) -> Any:
    """X in some dtype and storage."""
    X = X.astype(rng.choice(["float64", "float32", "int64"], p=[0.6, 0.3, 0.1]))
    kinds = [np.ascontiguousarray, np.asfortranarray, sp.csr_array, sp.csc_matrix, sp.coo_array]
    return kinds[rng.integers(len(kinds))](X)


def draw_target(
    rng: np.random.Generator, name: str, Z: np.ndarray
) -> tuple[Any, np.ndarray, float]:
    """The loss, y, and the scale of y."""
    n, p = Z.shape
    classes = min(int(rng.integers(2, 5)), n)
    z = Z @ (rng.standard_normal((p, classes)) * (rng.random((p, 1)) < 0.5))
    z /= z.std() or 1.0
    noise = rng.choice([0, 0.1, 1])  # without noise, classes are separable and fits are perfect
    if name in ("squared", "huber"):
        unit = 10 ** rng.uniform(-8, 8) if rng.random() < 0.5 else 1.0
        y = unit * (z[:, 0] + noise * rng.standard_t(3, n) + rng.choice([0, 1, 1e5]))
        return Huber(unit * 10 ** rng.uniform(-2, 1)) if name == "huber" else name, y, unit
    if name == "poisson":
        y = rng.poisson(np.exp(np.clip(z[:, 0], -3, 3) + rng.uniform(-2, 6))).astype(float)
        y[0] += 1
        return name, y, 1.0
    if name == "multinomial":
        y = np.argmax(z + noise * rng.gumbel(size=z.shape), axis=1)
    else:
        classes, y = 2, 1 * (rng.random(n) < expit((z[:, 0] - rng.choice([0, 2])) / (noise + 1e-9)))
    y[:classes] = np.arange(classes)
    return name, y, 1.0


def draw_family(
    rng: np.random.Generator, name: str, Z: np.ndarray
) -> tuple[Any, np.ndarray, float]:
    """`draw_target` for one of `FAMILIES`."""
    if name in ("groups", "concave"):
        return draw_target(rng, rng.choice(["squared", "logistic", "multinomial"]).item(), Z)
    if name == "probit":
        return name, *draw_target(rng, "logistic", Z)[1:]
    if name == "responses":
        targets = [draw_target(rng, "squared", Z) for _ in range(rng.integers(2, 5))]
        unit = targets[0][2]
        return "squared", np.column_stack([y * (unit / own) for _, y, own in targets]), unit
    n, z = len(Z), Z @ (rng.standard_normal(Z.shape[1]) * (rng.random(Z.shape[1]) < 0.5))
    z = np.clip(z / (z.std() or 1.0), -4, 4) * rng.choice([0.3, 1, 3])
    if name in ("cox", "start_stop"):
        return *draw_survival(rng, z, name == "start_stop"), 1.0
    if name == "proportions":
        trials = rng.integers(1, rng.choice([3, 10, 10**6]), n)
        y = rng.binomial(trials, expit(z - rng.choice([0, 4]))) / trials
        y[0] = 0.5
        return rng.choice(["logistic", "probit"]).item(), y, 1.0
    shape, unit = rng.choice([0.3, 2, 1e12]), 10 ** rng.uniform(-8, 8) if rng.random() < 0.5 else 1
    y = np.exp(z) * rng.gamma(shape, 1 / shape, n)
    if name == "gamma":
        return name, unit * y, 1.0
    if name == "tweedie":
        y[1:] *= rng.random(n - 1) < rng.choice([0.1, 0.7, 1])
        return Tweedie(rng.choice([1.01, 1.2, 1.5, 1.8, 1.99])), unit * y, 1.0
    y = rng.poisson(y * 10 ** rng.uniform(-1, rng.choice([1, 8]))) + (np.arange(n) == 0)
    return NegativeBinomial(10 ** rng.uniform(-6, 2)), y.astype(float), 1.0


def draw_survival(rng: np.random.Generator, z: np.ndarray, late: bool) -> tuple[Cox, np.ndarray]:
    """Times that may be tied, mostly censored, in strata, or in the very order of the scores."""
    n, loss = len(z), Cox(rng.choice(["efron", "breslow"]).item(), bool(rng.random() < 0.4))
    time = np.exp(-z) * rng.exponential(size=n) ** rng.choice([0, 1, 1])
    if rng.random() < 0.5:
        time = np.ceil(time.argsort().argsort() / rng.choice([2, 10, n])) + 1
    event = (rng.random(n) < rng.choice([0.1, 0.7, 1])) | (np.arange(n) == 0)
    start = [time * rng.random(n) * (rng.random(n) < 0.7)] * late
    strata = [rng.integers(0, rng.choice([2, n // 2 + 1]), n)] * loss.stratified
    return loss, np.column_stack([*start, time, event, *strata])


def draw_groups(rng: np.random.Generator, alpha: float, p: int) -> GroupElasticNet:
    """A group penalty with any of its settings."""
    groups = rng.integers(0, max(p // 3, 1), p) if rng.random() < 0.7 else None
    count, factor = p if groups is None else len(set(groups)), None
    if rng.random() < 0.5:
        factor = 10 ** rng.uniform(-2, 2, count) * (rng.random(count) < 0.9)
    ratio, tau = rng.choice([0, 0.01, 0.5, 0.9, 1, 1]), rng.choice([0, 0, 0.05, 0.5, 0.99, 1])
    return GroupElasticNet(alpha, ratio, groups, factor, tau, bool(rng.random() < 0.6))


def draw_penalty(rng: np.random.Generator, alpha: float, typical: np.ndarray) -> Any:
    """A penalty; `typical` is the size of a coefficient of each column."""
    p, ratio = len(typical), rng.choice([0, 0.01, 0.5, 0.9, 1, 1])
    if rng.random() < 0.1:
        return GroupElasticNet(alpha, ratio, rng.integers(0, max(p // 3, 1), p))
    factor = lower = upper = None
    if rng.random() < 0.3:
        factor = 10 ** rng.uniform(-2, 2, p) * (rng.random(p) < 0.9)
    if rng.random() < 0.3:
        lower = np.where(rng.random(p) < 0.5, -np.inf, typical * rng.choice([0, -0.2, 0.01], p))
        upper = np.where(rng.random(p) < 0.5, np.inf, typical * rng.choice([0.01, 0.3], p))
    return ElasticNet(alpha * (rng.random() > 0.03), ratio, factor, lower, upper)


def draw(seed: int) -> Draw:
    """The problem of this seed."""
    rng = np.random.default_rng(seed)
    n, p = int(2 * 150 ** rng.random()), int(80 ** rng.random())
    twist = twist_of(seed)
    n += 20 * (twist in TWISTS)
    if twist == "many_rows":
        n, p = int(10 ** rng.uniform(4, 6)), min(p, 4)
    if twist == "wide":
        n, p = min(n, 100), 128 + 4 * p
    Z, X = draw_columns(rng, n, p)
    if twist in FAMILIES:
        loss, y, unit = draw_family(rng, twist, Z)
    else:
        loss, y, unit = draw_target(rng, rng.choice(LOSSES).item(), Z)
    weight = offset = None
    if rng.random() < 0.4:
        weight = 10 ** (rng.uniform(-1, 1, n) * rng.choice([0.5, 6]) + rng.uniform(-10, 10))
        weight[4:] *= rng.random(n)[4:] < 0.9
    if rng.random() < 0.25:
        shape = (n, y.max() + 1) if loss == "multinomial" else y.shape if loss == "squared" else n
        offset = unit * rng.standard_normal(shape)
    standardize = bool(rng.random() < 0.3)
    size = np.abs(X).max(axis=0) + 1e-8
    alpha = unit * 10 ** rng.uniform(-5, 0.5)
    if not standardize and rng.random() < 0.7:
        alpha *= np.median(size)
    case = {
        "X": store(rng, X),
        "y": y,
        "loss": loss,
        "penalty": draw_penalty(rng, alpha, unit / size),
        "sample_weight": weight,
        "offset": offset,
        "fit_intercept": bool(rng.random() < 0.8),
        "standardize": standardize,
    }
    if twist == "groups" or (twist in FAMILIES and rng.random() < 0.3):
        case["penalty"] = draw_groups(rng, alpha, p)
    if twist == "concave":
        case["penalty"] = [MCP, SCAD][rng.integers(2)](alpha, rng.choice([2.1, 3.7, 30]))
    if isinstance(loss, Cox) and offset is not None:  # some scores swamp all the others
        case["offset"] = offset * rng.choice([1, 1, 30, 1e3]) ** (rng.random(n) < 0.2)
    drawn = Draw(case, unit, family=twist in FAMILIES)
    if twist in TWISTS:
        TWISTS[twist](drawn, rng)
    return drawn


def _dense(case: dict[str, Any]) -> np.ndarray:
    X = case["X"]
    return np.array(X.toarray() if sp.issparse(X) else X, dtype=np.float64)


def _restore(case: dict[str, Any], X: np.ndarray) -> None:
    case["X"] = type(case["X"])(X) if sp.issparse(case["X"]) else X


def _some_rows(drawn: Draw, rng: np.random.Generator) -> np.ndarray:
    n = len(drawn.case["y"])
    drawn.wild = 4 + rng.choice(n - 4, max(int(n * rng.choice([0.01, 0.1, 0.3])), 1), replace=False)
    return drawn.wild


def wild_offsets(drawn: Draw, rng: np.random.Generator) -> None:
    """Exposures floored near zero, or sentinels among the offsets."""
    case, rows = drawn.case, _some_rows(drawn, rng)
    y, loss = case["y"], case["loss"]
    offset = np.zeros((len(y), y.max() + 1) if loss == "multinomial" else len(y))
    offset += 0.0 if case["offset"] is None else case["offset"]
    sign = -1 if loss == "poisson" else rng.choice([-1, 1], offset[rows].shape)
    offset[rows] = sign * drawn.unit * 10 ** rng.uniform(1, rng.choice([3, 12, 40]))
    if loss == "poisson":
        y[rows] *= rng.random() < 0.3
    case["offset"] = offset + rng.choice([0, 0, 30]) * case["fit_intercept"] * drawn.unit


def outlying_targets(drawn: Draw, rng: np.random.Generator) -> None:
    """Sentinels in y, under the Huber loss."""
    case, rows = drawn.case, _some_rows(drawn, rng)
    if case["loss"] != "squared" and isinstance(case["loss"], str):
        case["y"], case["offset"] = case["y"] + rng.standard_normal(len(case["y"])), None
    if isinstance(case["loss"], str) and rng.random() < 0.9:
        case["loss"] = Huber(drawn.unit * 10 ** rng.uniform(-2, 1))
    elif isinstance(case["loss"], str):
        case["loss"] = "squared"
    sign = rng.choice([-1, 1], len(rows)) if rng.random() < 0.5 else 1
    case["y"][rows] = sign * drawn.unit * 10 ** rng.uniform(6, rng.choice([12, 40]))


def huge_targets(drawn: Draw, rng: np.random.Generator) -> None:
    """Counts up to 1e13, or one effect that dwarfs the others and the noise."""
    case, size = drawn.case, 10 ** rng.uniform(4, 12)
    column = _dense(case)[:, 0]
    column = (column - column.mean()) / (column.std() or 1.0)
    if case["loss"] in ("squared", "poisson") or not isinstance(case["loss"], str):
        if case["loss"] == "poisson":
            case["y"] = rng.poisson(size * np.exp(np.clip(column, -5, 5) / 2)).astype(float)
        else:
            case["y"] = case["y"] + size * drawn.unit * column
        return
    case["loss"], case["offset"] = "poisson", None
    case["y"] = rng.poisson(size ** (column > 0) * (1 + case["y"])).astype(float) + 1


def near_copies(drawn: Draw, rng: np.random.Generator) -> None:
    """Two columns, with little or no penalty, whose tiny difference may tell about y."""
    case = drawn.case
    X, y = _dense(case), case["y"]
    u = rng.standard_normal(len(y)) + rng.choice([0, 0, 3])
    hidden = rng.standard_normal(len(y)) + rng.choice([0, 0.3]) * (y - y.mean()) / (y.std() or 1)
    pair = np.column_stack([u, u + 10 ** rng.uniform(-13.3, -4) * hidden])
    _restore(case, np.column_stack([X, pair * 2.0 ** rng.integers(-20, 20)]))
    p, net = X.shape[1], case["penalty"]
    factor = np.append(np.ones(p), [rng.choice([0, 10 ** rng.uniform(-30, -8)])] * 2)
    case["penalty"] = ElasticNet(net.alpha * (rng.random() < 0.7), net.l1_ratio, factor)
    drawn.copies = p, p + 1


def empty_columns(drawn: Draw, rng: np.random.Generator) -> None:
    """Many columns that are zero or constant, under `standardize`."""
    case = drawn.case
    X = _dense(case)
    empty = rng.random(X.shape[1]) < 0.6
    X[:, empty] = rng.choice([0, 0, 0, 1, 0.1], empty.sum())
    _restore(case, X)
    case["standardize"] = True


def repeated_rows(drawn: Draw, rng: np.random.Generator) -> None:
    """Long runs of equal rows, whose roundings pile up."""
    case = drawn.case
    n, p = case["X"].shape
    _take(case, np.arange(n).repeat(max(int(10 ** rng.uniform(3, 5)) // (n * p), 1)))


def many_rows(drawn: Draw, rng: np.random.Generator) -> None:
    """Up to a million rows, sorted by their target."""
    _take(drawn.case, np.argsort(drawn.case["y"]))


def _take(case: dict[str, Any], rows: np.ndarray) -> None:
    _restore(case, _dense(case)[rows])
    for name in ("y", "sample_weight", "offset"):
        case[name] = None if case[name] is None else case[name][rows]


_USUAL = wild_offsets, outlying_targets, huge_targets, near_copies, empty_columns, repeated_rows
TWISTS = {twist.__name__: twist for twist in (*_USUAL, many_rows)}


def twist_of(seed: int) -> str:
    """The name of this seed's twist or family. Many rows are slow to score, and so are rare."""
    if seed < FIRST_TWISTED:
        return "plain"
    if seed >= FIRST_WIDE:
        return "wide"
    if seed >= FIRST_FAMILY:
        return FAMILIES[seed % len(FAMILIES)]
    return "many_rows" if seed % 101 == 0 else _USUAL[seed % len(_USUAL)].__name__
