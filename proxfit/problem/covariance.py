"""The standard errors of an unpenalised fit, and the columns that it cannot tell from others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from proxfit import losses
from proxfit.arrays import Array, Floats, Index, Mask, namespace, to_host
from proxfit.backends import Block
from proxfit.backends.design import BLOCK, slices
from proxfit.losses import Loss
from proxfit.problem import reductions
from proxfit.problem.public import Problem

#: The most entries whose covariance is taken, which costs their cube.
MOST_ENTRIES = 2048
#: A Cox model holds a score residual for each row and column.
MOST_RESIDUALS = 2**27
#: A column is aliased if the earlier ones leave less than this share of its square unexplained.
ALIASED = 1e-11
#: The likelihoods whose dispersion is estimated, and those that fix it. Others get a sandwich.
_SCALED = losses.Squared, losses.MultiSquared, losses.Gamma, losses.Tweedie
_FIXED = (
    losses.Logistic, losses.Multinomial, losses.Probit, losses.Poisson, losses.NegativeBinomial,
    losses.Cox,
)  # fmt: skip


class Unavailable(Exception):
    """The fit has no standard errors, for the reason that this gives."""


@dataclass(frozen=True)
class StandardErrors:
    """Those of each score's coefficients and then of its intercept, with NaN for none."""

    #: None where the loss is no likelihood.
    model: Floats | None
    robust: Floats
    aliased: Mask
    #: The degrees of freedom of Student's t; infinite where the dispersion is fixed.
    freedom: float


def standard_errors(
    problem: Problem, x: Floats, columns: Index, likelihood: bool = True
) -> tuple[Floats, StandardErrors]:
    """The same fit with zeros for its aliased columns, and its errors. Earlier `columns` stay.

    Without `likelihood`, the weights are neither counts nor precisions.
    """
    loss, p, count = problem.loss, problem.n_features, problem.summary.count
    index = np.append(np.full(int(problem.fit_intercept), p), columns)
    coupled, scaled = loss.defines("coupling"), type(loss) in _SCALED
    if not loss.defines("curvature") or not (loss.rowwise or type(loss) is losses.Cox):
        raise Unavailable(f"the loss {loss} has no known curvature")
    if len(index) * (len(x) if coupled else 1) > MOST_ENTRIES:
        raise Unavailable(f"there are more than {MOST_ENTRIES} coefficients")
    if loss.joint and count * len(index) > MOST_RESIDUALS:
        raise Unavailable("the rows' score residuals would take over 1 GB")
    # Whole weights are repeated rows. Others are precisions, and each row is one observation.
    total = problem.summary.weight
    repeats = likelihood and not problem.rows.sum(_fractional, total)[0]
    sums: Any = _cox_sums if loss.joint else _sums
    information, meat, plain, pearson = problem.sum(sums, x, index, repeats)

    # Classes and responses share their columns, and so their aliases.
    K, shared = len(np.atleast_2d(x)), information[0] if loss.joint else plain
    keep, lower = _independent(shared, plain.diagonal())
    freedom = (total if repeats else count) - keep.sum()
    if freedom <= 0 or not keep.any():
        raise Unavailable("no degrees of freedom are left")
    if not keep.all():
        x = _without(problem, x, index, keep, cho_solve((lower, True), shared[keep][:, ~keep]))

    # From the kept entries to the user's: the intercept is that of the uncentred columns.
    to_user: Any = np.eye(keep.sum())
    if problem.fit_intercept:
        to_user[0, 1:] = -problem.centre[index[keep][1:]]
    chosen = np.flatnonzero(keep)
    if coupled:  # the first class is held at 0, and then the classes' mean is taken from each
        chosen = np.flatnonzero(np.tile(keep, K))[len(chosen) :]
        to_user, x = np.kron((np.eye(K) - 1 / K)[:, 1:], to_user), x - x.mean(axis=0)
    variances = [_variances(H, M, chosen, to_user) for H, M in zip(information, meat, strict=True)]
    model, robust = np.full((2, K, p + 1), np.nan)
    for out, values in zip((model, robust), zip(*variances, strict=True), strict=True):
        out[:, index[keep]] = np.reshape(values, (K, -1))
    model *= np.reshape(pearson / freedom, (-1, 1)) if scaled else 1 / total
    robust /= total if repeats else 1.0
    aliased = np.zeros(p + 1, dtype=bool)
    aliased[index[~keep]] = True
    known = likelihood and (scaled or type(loss) in _FIXED)
    errors = np.sqrt(model) if known else None, np.sqrt(robust)
    return x, StandardErrors(*errors, aliased, float(freedom) if scaled else np.inf)


def _independent(H: Floats, squares: Floats) -> tuple[Mask, Floats]:
    """The columns that earlier ones do not explain, and the Cholesky factor among them."""
    keep, lower = np.zeros(len(H), dtype=bool), np.zeros(H.shape)
    for j in range(len(H)):
        rest = H[j:, j] - lower[j:, :j] @ lower[j, :j]
        if rest[0] > ALIASED * squares[j] > 0:
            keep[j], lower[j:, j] = True, rest / np.sqrt(rest[0])
    return keep, lower[keep][:, keep]


def _without(problem: Problem, x: Floats, index: Index, keep: Mask, blend: Floats) -> Floats:
    """`x` with each aliased coefficient moved to the kept columns that `blend` into its own."""
    moved = x.copy()
    moved[..., index[keep]] += x[..., index[~keep]] @ blend.T
    moved[..., index[~keep]] = 0.0
    before = problem.at(x)
    if not problem.at(moved).loss <= before.loss + 2 * before.loss_rounding:
        raise Unavailable("some columns are too nearly collinear")
    return moved


def _variances(H: Floats, meat: Floats, chosen: Index, to_user: Floats) -> tuple[Floats, Floats]:
    """The diagonals of the inverse of `H` and of the sandwich, in the user's coordinates."""
    among = np.ix_(chosen, chosen)
    try:
        lower = np.linalg.cholesky(H[among])
    except np.linalg.LinAlgError:
        raise Unavailable("the information is singular, as when classes are separated") from None
    half = solve_triangular(lower, to_user.T, lower=True)
    bread = solve_triangular(lower.T, half)
    return (half**2).sum(axis=0), np.maximum((bread * (meat[among] @ bread)).sum(axis=0), 0.0)


def _fractional(block: Block, total: float) -> tuple[Array]:
    weight = to_host(block.weight) * total
    return (block.design.asarray(np.array(np.sum(abs(weight - weight.round()) > 1e-9 * weight))),)


def _sums(block: Block, loss: Loss, x: Floats, index: Index, repeats: bool) -> tuple[Array, ...]:
    """The information and the gradients' outer products, for each set of scores that go together.

    Then the columns' own Gram matrix, and Pearson's statistic.
    """
    z, s = reductions.linear(block, x), block.weight
    xp, g, twice = namespace(z), loss.gradient(z, block.y), s if repeats else s * s

    def gram(d: Array) -> Array:
        found = block.design.gram(index, xp.clip(d, min=0.0))
        return found - block.design.gram(index, xp.clip(-d, min=0.0)) if xp.any(d < 0) else found

    def blocks(weights: Any) -> Array:
        classes = range(z.shape[1])
        half = {(a, b): gram(weights(a, b)) for a in classes for b in range(a + 1)}
        rows = [xp.concat([half[max(a, b), min(a, b)] for b in classes], axis=1) for a in classes]
        return xp.concat(rows)[None, ...]

    h = _expected_curvature(loss, z, block.y)
    if (u := loss.coupling(z, block.y)) is not None:
        H = blocks(lambda a, b: s * (h[:, a] * float(a == b) - u[:, a] * u[:, b]))
        return H, blocks(lambda a, b: twice * g[:, a] * g[:, b]), gram(s), xp.sum(s)
    g, h = (xp.reshape(each, (z.shape[0], -1)) for each in (g, h))
    H = xp.stack([gram(s * h[:, k]) for k in range(h.shape[1])])
    meat = xp.stack([gram(twice * g[:, k] ** 2) for k in range(g.shape[1])])
    return H, meat, gram(s), s @ (g * g / h)


def _expected_curvature(loss: Loss, z: Array, y: Array) -> Array:
    """Fisher's weights, as R's `glm` takes. A likelihood's curvature is linear in y."""
    xp = namespace(z)
    if type(loss) is losses.Probit:
        yes, no = (loss.curvature(z, xp.full_like(z, label)) for label in (1.0, 0.0))
        return no + loss.inverse_link(z) * (yes - no)
    mean = loss.inverse_link(z) if type(loss) in _SCALED + _FIXED and not loss.classifies else y
    return loss.curvature(z, mean) + xp.zeros_like(z)


def _cox_sums(block: Block, loss: Any, x: Floats, index: Index, repeats: bool) -> tuple[Array, ...]:
    """`_sums` for a partial likelihood, with the rows' score residuals as their gradients."""
    design, sets, s = block.design, block.y, to_host(block.weight)
    z = to_host(reductions.linear(block, x))
    at, (n, p), m = sets.expand(z), design.shape, len(index)

    def products(rows: Floats) -> Floats:
        return to_host(design.rmatvec(design.asarray(rows)))[:, index]

    H, squares, residuals = np.empty((m, m)), np.empty(m), np.empty((n, m))
    for some in slices(m, 4 * BLOCK // max(n, p)):
        columns = to_host(design.matvec(1.0 * (index[some, None] == np.arange(p))))
        own, coupled = at.curvature[:, None] * columns, at.coupled(columns)
        H[some], squares[some] = products(s[:, None] * (own - coupled)), s @ (own * columns)
        means = sets.event_means(z, columns)
        residuals[:, some] = coupled - at.gradient[:, None] * columns - means
    residuals *= (np.sqrt(s) if repeats else s)[:, None]
    return tuple(
        map(design.asarray, (H[None], (residuals.T @ residuals)[None], np.diag(squares), s[:1]))
    )
