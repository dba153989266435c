"""`path`: from the user's arguments to a fitted path."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from proxfit import backends, inputs
from proxfit._utils import checks
from proxfit.losses import Loss, as_loss
from proxfit.paths import settings
from proxfit.paths.continuation import follow
from proxfit.paths.fitted import Path, columns_used
from proxfit.paths.grid import Grid
from proxfit.paths.reporting import progress, warn_once
from proxfit.problem import Problem
from proxfit.solvers import threads_for
from proxfit.solvers.runs import Fits


def path(
    X: Any,
    y: Any,
    loss: str | Loss = "squared",
    l1_ratio: float = 0.5,
    alphas: Any = None,
    *,
    alpha_min_ratio: float | None = None,
    max_nonzero: int | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    lower: Any = None,
    upper: Any = None,
    penalty: Any = None,
    solver: Any = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    warm_start: bool = True,
    random_state: Any = None,
    verbose: bool = False,
    unseen: str = "error",
) -> Path:
    """Fit and certify a model at each of many values of `alpha`.

    Parameters
    ----------
    X : array or data frame of shape (n, p)
    y : array of shape (n,) or (n, K)
        Numbers, or any labels for a classification loss. "logistic" and "probit" also take
        proportions, with the trials as weights, and "squared" a column for each response.
    loss : str or Loss
        "logistic" becomes multinomial above two classes.
    l1_ratio : float
        The share of the L1 norm: 1 is the lasso and 0 is ridge.
    alphas : int or array, optional
        The values, in any order, or how many (by default 100). Those are evenly spaced on a log
        scale, down from the smallest alpha that zeroes every penalised coefficient.
    alpha_min_ratio : float, optional
        The last alpha over the first. By default 1e-4 with more rows than columns and otherwise
        1e-2; less where unscaled columns, a large y or a small `l1_ratio` would leave the last
        fit heavily penalised.
    max_nonzero : int, optional
        Stop before the first fit that uses more columns than this.
    penalty : object with `value` and `prox`, optional
        Each alpha multiplies it. One without a method `alpha_max` needs explicit `alphas`.
    warm_start : bool
        Start each fit from the last. Without it the fits are independent, and slower.
    sample_weight, offset
        As for the estimators' `fit`.
    class_weight, fit_intercept, standardize, penalty_factor, lower, upper, unseen
        As for `ElasticNetClassifier`.
    solver, tol, max_iter, random_state, verbose
        As for `proxfit.solve`.

    Returns
    -------
    Path

    Raises
    ------
    ValueError, TypeError
        If a setting or the data is not valid, or the first fit already exceeds `max_nonzero`.

    Warns
    -----
    ConvergenceWarning
        Once, if any fits stop early.

    References
    ----------
    Friedman, Hastie and Tibshirani. Regularization paths for generalized linear models via
    coordinate descent.

    Examples
    --------
    >>> import proxfit as pf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> path = pf.path(X, y, l1_ratio=1, alphas=5, standardize=True)
    >>> path.n_nonzero.tolist()
    [0, 5, 8, 10, 10]
    >>> print((path.gaps <= 1e-6 * path.objectives).all())
    True
    """
    unit = settings.penalty(penalty, 1.0, l1_ratio, penalty_factor, lower, upper)
    grid = Grid(alphas, alpha_min_ratio)
    settings.check_solver(solver, tol, max_iter)
    most = math.inf if max_nonzero is None else checks.count("max_nonzero", max_nonzero, 0)
    checks.choice("unseen", unseen, inputs.UNSEEN)
    warm = settings.flag("warm_start", warm_start)
    X, y, sample_weight, offset = inputs.paired(
        X=X, y=y, sample_weight=sample_weight, offset=offset
    )
    loss, classes, X = as_loss(loss), None, inputs.table(X, sample_weight)
    backends.check_devices(X.values, y=y, sample_weight=sample_weight)
    y = inputs.vector(y) if loss.rowwise else y
    if loss.proportions and inputs.are_proportions(y, sample_weight):
        if class_weight is not None:
            raise ValueError("class_weight needs labels, but y holds proportions")
        classes = np.arange(2)
    elif loss.classifies:
        classes, y, sample_weight = inputs.weighted_labels(y, sample_weight, class_weight)
        loss = inputs.loss_for(loss, classes)
    elif class_weight is not None:
        raise ValueError(f"class_weight needs a classification loss, not {loss}")

    solving, lazy = (solver, tol, max_iter, random_state), max_nonzero is not None
    with threads_for(solver):
        problem = Problem(X, y, loss, unit, sample_weight, offset, fit_intercept, standardize)
        grid.require_room(problem, 1 if lazy else None)
        alphas = grid.values(problem)
        grids = [alphas] if warm else alphas[:, None]
        out = np.empty((len(alphas), *problem.coef_shape)) if warm and not lazy else None
        runs: Iterator[Fits] = (
            run for part in grids for run in follow(problem, part, *solving, lazy, out)
        )
        if lazy:
            runs = _while_sparse(runs, most)
        found = list(progress(runs, len(alphas), "path", verbose, Fits.size))
    if not found:
        raise ValueError(f"even the largest alpha uses more than max_nonzero={most} columns")
    fits = Fits.joined(found, out)
    warn_once(fits.messages)
    return Path.of(problem, fits, classes, unseen)


def _while_sparse(runs: Iterator[Fits], most: float) -> Iterator[Fits]:
    """The fits before the first that uses more than `most` columns."""
    for run in runs:
        full = [columns_used(coef).sum() > most for coef in run.coefs]
        if not full[0]:
            yield run.take(slice(full.index(True))) if any(full) else run
        if any(full):
            return
