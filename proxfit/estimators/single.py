"""The estimators that fit one `alpha`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from proxfit import inputs
from proxfit.estimators.base import LinearClassifier, LinearRegressor
from proxfit.estimators.streaming import StreamingModel
from proxfit.paths import settings
from proxfit.paths.auto import auto_alpha
from proxfit.paths.starts import usable_start
from proxfit.problem import Problem
from proxfit.problem.covariance import Unavailable, standard_errors
from proxfit.result import Result
from proxfit.solvers import new_run, pick, solve, threads_for
from proxfit.solvers.driver import drive

#: A rare level hardly moves the objective, so at the default `tol` its standard error would have
#: only five digits. A few more Newton steps, at most, take a fit to this one.
POLISHED_TOL, POLISHING_STEPS = 1e-10, 3


class SingleAlphaModel(StreamingModel):
    warm_start: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model, and prove how close it is to the optimum.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
            Dense or sparse; NumPy, SciPy, pandas, polars, Arrow, PyTorch, CuPy or Dask.
        y : array of shape (n,), or (n, K) for several responses under the squared loss
        sample_weight : float or array of shape (n,), optional
            How many times each row counts. With a number as `alpha` only their ratios matter. A
            row of weight 0 is left out, whatever it holds.
        offset : float or array of shape (n,), optional
            Added to each row's score; (n, K) for the multinomial loss.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If a setting is not valid, the data has a missing value, or its rows do not match.

        Warns
        -----
        ConvergenceWarning
            If the fit stops early. `result_.message` says what to change.
        """
        alpha, penalty = self.alpha, self._penalty()
        settings.check_solver(self.solver, self.tol, self.max_iter)
        last = self._warm_start(self.warm_start)
        X, y, weight, offset = inputs.paired(X=X, y=y, sample_weight=sample_weight, offset=offset)
        with threads_for(self.solver):
            problem = self._problem(X, y, weight, offset, penalty)
            if isinstance(alpha, str):
                problem = problem.times(alpha := auto_alpha(problem))
            result = solve(
                problem,
                self.solver,
                self.tol,
                max_iter=self.max_iter,
                start=None if last is None else usable_start(problem, *last),
                random_state=self.random_state,
                verbose=self.verbose,
            )
            self.alpha_, self._stream, self._fitted_rows = float(alpha), None, problem.summary.count
            bounded = not (self.penalty is None and self.lower is None and self.upper is None)
            if alpha or bounded:
                self._keep(result)
            else:
                self._keep(*self._with_errors(problem, result))
        return self

    def _with_errors(self, problem: Problem, result: Result) -> tuple[Result, Any]:
        """An unpenalised fit with zeros for its aliased columns, and its standard errors."""
        free = problem.penalty.unpenalised(problem.coef_shape)  # an infinite factor drops a column
        if not result.converged or free is None:
            return result, "the fit stopped early, or has no columns"
        order = np.arange(problem.n_features)
        if (variables := problem.variables) is not None:
            for j in variables.levels:  # the first level with rows is the reference, tried last
                own = slice(*variables.starts[j : j + 2])
                order[own] = np.roll(order[own], -1 - int(problem.idle[own].argmin()))
        if self.solver == "auto" and self.tol > POLISHED_TOL:
            result = _polished(problem, result)
        x = problem.pack(result.coef, result.intercept)
        columns, plain = (
            order[np.atleast_2d(free)[0, order]],
            not getattr(self, "class_weight", None),
        )
        try:
            moved, errors = standard_errors(problem, x, columns, plain)
        except Unavailable as reason:
            return result, str(reason)
        coef, intercept = (result.coef, result.intercept) if moved is x else problem.unpack(moved)
        return replace(result, coef=coef, intercept=intercept), errors

    def _overview(self) -> dict[str, str]:
        return {"alpha": f"{self.alpha_:.6g}"} | super()._overview()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "coef_" in state and "alpha_" not in state:  # release 0.1.0 took only numbers
            state = state | {"alpha_": float(state["alpha"])}
        super().__setstate__(state)


def _polished(problem: Problem, result: Result) -> Result:
    """The result at a better point, if the driver vouches for one."""
    run = new_run(problem, POLISHED_TOL, (result.coef, result.intercept), None)
    better = drive(pick("auto", problem), run, POLISHING_STEPS)[0]
    kept = replace(better, n_iter=result.n_iter, trace=result.trace)
    return kept if better.converged else result


class ElasticNetRegressor(LinearRegressor, SingleAlphaModel):
    """Linear, robust or log-link regression with an elastic-net penalty and a certified answer.

    It minimises the weighted mean loss plus
    `alpha * sum_j f_j * (l1_ratio * |w_j| + (1 - l1_ratio) / 2 * w_j^2)`. With the squared loss
    that is the problem of scikit-learn's `ElasticNet`.

    Parameters
    ----------
    alpha : float or "auto"
        The strength of the penalty, at least 0. "auto" is `1 / n`, where `n` is the total weight
        or, if more, the number of rows. It is less where that would flatten the model, and at most
        a hundredth of the alpha that zeroes every coefficient. `ElasticNetRegressorCV` finds the
        best value.
    l1_ratio : float
        The share of the L1 norm: 1 is the lasso and 0 is ridge.
    loss : str or Loss
        "squared", "huber", "poisson", "gamma", "tweedie", "negative_binomial", or an object such
        as `proxfit.losses.Tweedie(1.7)`. "huber" takes its `delta` from the scatter of y.
    fit_intercept : bool
        Whether there is an intercept. It is never penalised.
    standardize : bool
        Penalise each coefficient times its column's weighted standard deviation. Coefficients
        and bounds stay in the units of X.
    penalty_factor : array of shape (p,), Series or dict, optional
        The factors `f`, used as given. 0 frees a coefficient, and infinity drops its column. A
        Series or a dict goes by column name, and a column that it leaves out gets the default.
    lower, upper : float, array of shape (p,), Series or dict, optional
        Bounds on the coefficients.
    penalty : object with `value` and `prox`, optional
        Takes the place of the elastic net. `alpha` multiplies it, and `l1_ratio` is not used.
    solver : str, Solver or function
        As for `proxfit.solve`. A stochastic one also offers `partial_fit`.
    tol : float
        Stop once the duality gap is at most `tol` times the objective above the least loss.
    max_iter : int, optional
        By default the solver's own budget.
    warm_start : bool
        Start from the last fit, where that is better than a cold start.
    random_state : int or Generator, optional
        Seeds the stochastic solvers.
    verbose : bool
        Show a progress bar.
    unseen : "error" or "zero"
        Whether a level that a categorical column did not have in the fit is refused at `predict`,
        or adds nothing to the score.

    Attributes
    ----------
    alpha_ : float
        The strength that was fitted.
    coef_ : array of shape (p,), or (K, p) for several responses
        On X's device; a NumPy array for Dask. A categorical column has one for each level.
    coef_names_ : array of shape (p,)
        Their names, with `variable=level` for a level.
    intercept_ : float, or array of shape (K,)
    result_ : Result
        The objective, the gap and the history of the fit.
    loss_ : Loss
        The loss that was fitted, with any `delta` as a number.
    n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Raises
    ------
    ValueError, TypeError
        From `fit`, which checks the settings and names any that is not valid.

    References
    ----------
    Zou and Hastie (2005). Regularization and variable selection via the elastic net.
    doi:10.1111/j.1467-9868.2005.00503.x

    Friedman, Hastie and Tibshirani. Regularization paths for generalized linear models via
    coordinate descent.

    Examples
    --------
    >>> import proxfit as pf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = pf.ElasticNetRegressor(alpha=10, l1_ratio=1, standardize=True).fit(X, y)
    >>> X.columns[model.coef_ != 0].tolist()
    ['bmi', 'bp', 's3', 's5']
    >>> model.result_.status
    'certified'
    >>> pf.ElasticNetRegressor(loss="huber").fit(X, y).loss_
    Huber(delta=29.75)
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        l1_ratio: float = 0.5,
        *,
        loss: Any = "squared",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        penalty: Any = None,
        solver: Any = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool = False,
        unseen: str = "error",
    ) -> None:
        self._store(locals())


class ElasticNetClassifier(LinearClassifier, SingleAlphaModel):
    """Logistic or multinomial regression, or a linear SVM, with a certified elastic-net fit.

    scikit-learn's `LogisticRegression` solves the same problem at
    `C = 1 / (alpha * sum of weights)`.

    Parameters
    ----------
    alpha : float or "auto"
        The strength of the penalty, at least 0. "auto" is that of `C=1`, or less where that would
        flatten the model. `ElasticNetClassifierCV` finds the best value.
    l1_ratio : float
        The share of the L1 norm: 1 is the lasso and 0 is ridge.
    loss : str or Loss
        "logistic", which becomes multinomial above two classes; "multinomial"; or for two
        classes "probit", or "squared_hinge", which gives no probabilities.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by that of its label. "balanced" gives every class the same
        total weight.
    fit_intercept, standardize, penalty_factor, lower, upper, penalty
        As for `ElasticNetRegressor`. The classes share the factors and bounds.
    solver, tol, max_iter, warm_start, random_state, verbose, unseen
        As for `ElasticNetRegressor`.

    Attributes
    ----------
    alpha_ : float
        The strength that was fitted.
    classes_ : array of shape (K,)
        The sorted labels that have any weight.
    coef_ : array of shape (1, p), or (K, p) for the multinomial loss
    intercept_ : array of shape (1,) or (K,)
    result_ : Result
        The objective, the gap and the history of the fit.
    loss_ : Loss
        The loss that was fitted.
    n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Raises
    ------
    ValueError, TypeError
        From `fit`, which checks the settings and names any that is not valid.

    References
    ----------
    Zou and Hastie (2005). Regularization and variable selection via the elastic net.
    doi:10.1111/j.1467-9868.2005.00503.x

    Friedman, Hastie and Tibshirani. Regularization paths for generalized linear models via
    coordinate descent.

    Examples
    --------
    >>> import proxfit as pf
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = pf.ElasticNetClassifier(standardize=True).fit(X, y)
    >>> model.coef_.shape, model.loss_, model.result_.status
    ((3, 13), Multinomial(), 'certified')
    >>> model.predict(X[[0, 100, 170]])
    array([0, 1, 2])
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        l1_ratio: float = 0.5,
        *,
        loss: Any = "logistic",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        penalty: Any = None,
        class_weight: Any = None,
        solver: Any = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool = False,
        unseen: str = "error",
    ) -> None:
        self._store(locals())
