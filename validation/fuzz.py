"""Search for a false certificate, a crash or a hang: `python -m validation.fuzz`.

Each seed draws one awkward problem. At solutions and at arbitrary points, the gap must cover the
distance to the best objective that any solver or the reference found, scored in long double.
"""

import argparse
import faulthandler
import warnings
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp
from joblib import Parallel, delayed
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

import proxfit as pf
from proxfit.continuation import follow
from proxfit.losses import LOSSES, Huber
from proxfit.penalties import ElasticNet, GroupElasticNet
from proxfit.reference import Stalled
from proxfit.solvers import SOLVERS
from validation import naive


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
    """The loss, y, and the size of y's spread."""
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


def draw(seed: int) -> dict[str, Any]:
    """The arguments of a Problem."""
    rng = np.random.default_rng(seed)
    n, p = int(2 * 150 ** rng.random()), int(80 ** rng.random())
    Z, X = draw_columns(rng, n, p)
    loss, y, unit = draw_target(rng, rng.choice(list(LOSSES)).item(), Z)
    weight = offset = None
    if rng.random() < 0.4:
        weight = 10 ** (rng.uniform(-1, 1, n) * rng.choice([0.5, 6]) + rng.uniform(-10, 10))
        weight[4:] *= rng.random(n)[4:] < 0.9
    if rng.random() < 0.25:
        offset = unit * rng.standard_normal((n, y.max() + 1) if loss == "multinomial" else n)
    standardize = bool(rng.random() < 0.3)
    size = np.abs(X).max(axis=0) + 1e-8
    alpha = unit * 10 ** rng.uniform(-5, 0.5)
    if not standardize and rng.random() < 0.7:
        alpha *= np.median(size)
    return {
        "X": store(rng, X),
        "y": y,
        "loss": loss,
        "penalty": draw_penalty(rng, alpha, unit / size),
        "sample_weight": weight,
        "offset": offset,
        "fit_intercept": bool(rng.random() < 0.8),
        "standardize": standardize,
    }


def trial(seed: int, reference: bool = True) -> tuple[bool, list[str]]:
    """Whether the default fit converged, and what went wrong."""
    case, rng = draw(seed), np.random.default_rng([seed, 1])
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        problem = pf.Problem(**case)
        fit = pf.solve(problem)
        other = rng.choice(["prox_grad", "psgd", "fista", "prox_adam"]).item()
        results = {
            "auto": fit,
            "tight": pf.solve(problem, tol=0, start=fit, max_iter=10),
            "one step": pf.solve(problem, max_iter=1),
            other: pf.solve(problem, other, max_iter=4, random_state=seed),
        }
        *_, results["path"] = follow(problem, np.array([30.0, 3.0, 1.0]), max_iter=50)
        if reference and seed % 4 == 0 and SOLVERS["cvxpy"].refusal(problem) is None:
            with suppress(Stalled):  # Clarabel gives up on some of these, and says so
                results["cvxpy"] = pf.solve(problem, "cvxpy", max_iter=1)
        claims = {name: (r.coef, r.intercept, r.gap) for name, r in results.items()}
        for size in (1e-6, 1e-2, 3.0):
            coef = fit.coef * (1 + size * rng.standard_normal(fit.coef.shape))
            intercept = fit.intercept * (1 + size * rng.standard_normal())
            claims[f"moved by {size:g}"] = coef, intercept, pf.certify(problem, coef, intercept).gap
    scores = {name: naive.objective(case, *claim[:2]) for name, claim in claims.items()}
    best = min(value + error for value, error in scores.values() if np.isfinite(value + error))
    faults = [
        f"{name}: gap {claims[name][2]:.3g} but {float(value - best):.3g} above the best objective"
        for name, (value, error) in scores.items()
        if np.isfinite(value) and value - error - best > claims[name][2]
    ]
    return fit.converged, faults


def guarded(seed: int) -> tuple[int, bool, list[str]]:
    """A trial that reports a crash, and that ends the search if it hangs."""
    faulthandler.dump_traceback_later(300, exit=True)
    try:
        return seed, *trial(seed)
    except Exception as error:
        return seed, False, [f"crash: {error!r}"]
    finally:
        faulthandler.cancel_dump_traceback_later()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=20_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.problems)
    trials = Parallel(arguments.jobs, return_as="generator")(map(delayed(guarded), seeds))
    counts, stuck = Counter[str](), []
    for seed, converged, faults in tqdm(trials, total=len(seeds), disable=None):
        stuck += [] if converged else [seed]
        for fault in faults:
            counts["crashes" if fault.startswith("crash") else "false certificates"] += 1
            tqdm.write(f"seed {seed}: {fault}")
    share = 1 - len(stuck) / len(seeds)
    print(f"Seeds that did not converge at the defaults: {stuck}")
    print(
        f"{len(seeds)} problems: {counts['false certificates']} false certificates, "
        f"{counts['crashes']} crashes, {share:.2%} converged at the defaults"
    )
    return int(bool(counts) or share < 0.995)


if __name__ == "__main__":
    from validation import fuzz  # under its own name, by which the workers can import it

    raise SystemExit(fuzz.main())
