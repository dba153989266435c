"""Search for a false gap, a false `converged`, a crash or a hang: `python -m validation.fuzz`.

Each seed draws one awkward problem. At solutions, along paths and at arbitrary points, the gap must
cover the distance to the best objective that any solver or the reference found, scored in long
double. A fit that says that it converged must be within its tolerance of that objective.
"""

import argparse
import faulthandler
import warnings
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

import proxfit as pf
from proxfit.penalties import SCAD, ElasticNet
from proxfit.reference import Stalled
from proxfit.solvers import SOLVERS
from validation import naive
from validation.draws import Draw, draw, twist_of

TOL = 1e-6
#: The multiples of the penalty along a path.
MULTIPLES = np.geomspace(100, 1, 12)


class Claim(NamedTuple):
    """An answer, and what was said of it."""

    coef: Any
    intercept: Any
    gap: float = np.inf
    converged: bool = False

    @classmethod
    def of(cls, result: pf.Result) -> "Claim":
        return cls(result.coef, result.intercept, result.gap, result.converged)


def trial(seed: int, reference: bool = True) -> tuple[bool, list[str]]:
    """Whether the default fit converged, and what went wrong."""
    drawn, rng = draw(seed), np.random.default_rng([seed, 1])
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        problem = pf.Problem(**drawn.case)
        fit = pf.solve(problem)
        if not problem.penalty.convex:
            return fit.converged, false_stationarity(drawn, problem, fit)
        others = ["prox_grad", "psgd", "fista", "prox_adam"]
        other = rng.choice(others if problem.loss.rowwise else others[::2]).item()
        results = {
            "auto": fit,
            "tight": pf.solve(problem, tol=0, start=fit, max_iter=10),
            "one step": pf.solve(problem, max_iter=1),
            other: pf.solve(problem, other, max_iter=4, random_state=seed),
        }
        small = problem.n_samples < 1000 and SOLVERS["cvxpy"].refusal(problem) is None
        if reference and seed % 4 == 0 and small:
            with suppress(Stalled):  # Clarabel gives up on some of these, and says so
                results["cvxpy"] = pf.solve(problem, "cvxpy", max_iter=1)
        claims = {name: Claim.of(result) for name, result in results.items()}
        for size in (1e-6, 1e-2, 3.0):
            coef = fit.coef * (1 + size * rng.standard_normal(fit.coef.shape))
            intercept = fit.intercept * (1 + size * rng.standard_normal())
            gap = pf.certify(problem, coef, intercept).gap
            claims[f"moved by {size:g}"] = Claim(coef, intercept, gap)

        path = pf.path(**drawn.case, alphas=MULTIPLES, max_iter=50)
        points = list(map(Claim, path.coefs, path.intercepts, path.gaps, path.converged))
        faults = false_claims(drawn, 1.0, claims | {"path": points[-1]})
        for row in rng.choice(len(points) - 1, 2, replace=False):
            here = problem.times(MULTIPLES[row])
            tight = Claim.of(pf.solve(here, tol=0, start=points[row][:2], max_iter=10))
            faults += false_claims(
                drawn, MULTIPLES[row], {f"path {row}": points[row], "its": tight}
            )
    return fit.converged, faults


def false_stationarity(drawn: Draw, problem: pf.Problem, fit: pf.Result) -> list[str]:
    """A stationary point under MCP or SCAD is one of the lasso that has the slopes there."""
    penalty, size = (
        drawn.case["penalty"],
        np.abs(fit.coef) * (1 if problem.sd is None else problem.sd),
    )
    if fit.gap < np.inf:
        return [f"false gap: {fit.gap:.3g}, but the problem is not convex"]
    if not fit.converged or size.ndim == 2:  # an elastic net's classes share their factors
        return []
    falling = (penalty.gamma * penalty.alpha - size) / (penalty.gamma - isinstance(penalty, SCAD))
    lasso = problem.with_penalty(ElasticNet(1.0, 1.0, falling.clip(0, penalty.alpha)))
    left = pf.certify(lasso, fit.coef, fit.intercept).prox_residual
    return [f"false converged: the stationarity is {left:.3g}"] * (left > 2 * TOL)


def false_claims(drawn: Draw, multiple: float, claims: dict[str, Claim]) -> list[str]:
    """What is untrue in the claims about the problem with its penalty multiplied."""
    if drawn.copies:
        claims = claims | {"on the difference": on_the_difference(drawn, multiple)}
    scores = {
        name: naive.score(drawn.case, *claim[:2], multiple)
        if drawn.family
        else naive.score_wild(drawn.case, *claim[:2], multiple, drawn.wild)
        for name, claim in claims.items()
    }
    best = min((s.value + s.error for s in scores.values() if np.isfinite(s.error)), default=np.inf)
    faults = []
    for name, score in scores.items():
        excess = float(score.value - score.error - best) if np.isfinite(score.error) else 0.0
        if excess > claims[name].gap:
            faults.append(
                f"false gap: {name} has {claims[name].gap:.3g}, but is {excess:.3g} above"
            )
        elif claims[name].converged and excess > (allowed := TOL * score.stake + score.rounding):
            faults.append(f"false converged: {name} is {excess:.3g} above, not {allowed:.3g}")
    return faults


def on_the_difference(drawn: Draw, multiple: float) -> Claim:
    """The fit with one near copy replaced by its difference from the other, which is exact."""
    assert drawn.copies
    case, (a, b) = drawn.case, drawn.copies
    X = case["X"].toarray() if sp.issparse(case["X"]) else case["X"].copy()
    X[:, b] -= X[:, a]
    net = case["penalty"]
    factor = np.where(np.isin(np.arange(X.shape[1]), drawn.copies), 0.0, net.factor)
    free = ElasticNet(multiple * net.alpha, net.l1_ratio, factor)
    fit = pf.solve(pf.Problem(**case | {"X": X, "penalty": free}), max_iter=30)
    coef = fit.coef.copy()
    coef[..., a] -= coef[..., b]
    return Claim(coef, fit.intercept)


def guarded(seed: int) -> tuple[int, bool, list[str]]:
    """A trial that reports a crash, and that ends the search if it hangs."""
    faulthandler.dump_traceback_later(600, exit=True)
    try:
        return seed, *trial(seed)
    except Exception as error:
        return seed, False, [f"crash: {error!r}"]
    finally:
        faulthandler.cancel_dump_traceback_later()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=32_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.problems)
    trials = Parallel(arguments.jobs, return_as="generator")(map(delayed(guarded), seeds))
    found, drawn, stuck = Counter[str](), Counter[str](), dict[str, list[int]]()
    for seed, converged, faults in tqdm(trials, total=len(seeds), disable=None):
        twist = twist_of(seed)
        drawn[twist] += 1
        stuck.setdefault(twist, []).extend([] if converged else [seed])
        for fault in faults:
            found[fault.partition(":")[0]] += 1
            tqdm.write(f"seed {seed} ({twist}): {fault}")
    for twist, count in drawn.items():
        share = 1 - len(stuck[twist]) / count
        print(f"{twist}: {share:.2%} of {count} converged at the defaults; not {stuck[twist][:40]}")
    print(
        *(f"{kind}: {found[kind]}" for kind in ("false gap", "false converged", "crash")), sep=", "
    )
    return int(bool(found) or len(stuck.get("plain", ())) > 0.005 * drawn["plain"])


if __name__ == "__main__":
    from validation import fuzz  # under its own name, by which the workers can import it

    raise SystemExit(fuzz.main())
