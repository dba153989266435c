"""The estimators that choose `alpha` by cross-validation."""

from typing import Any

from proxfit.estimators.base import LinearClassifier, LinearRegressor
from proxfit.estimators.search import Search


class ElasticNetRegressorCV(LinearRegressor, Search):
    """`ElasticNetRegressor` with `alpha` and `l1_ratio` chosen by cross-validation.

    Parameters that are not listed are those of `ElasticNetRegressor`. Centring and standardising
    happen inside each fold.

    Parameters
    ----------
    alphas : int or array, optional
        The values to try, or how many (by default 100), as for `proxfit.path`. The grid is made
        from all rows, and every fold uses it.
    l1_ratio : float or list of floats
        Each gets its own grid.
    alpha_min_ratio : float, optional
        The grid's last alpha over its first, as for `proxfit.path`.
    cv : int, splitter or list of (train, test)
        As in scikit-learn: a number of folds does not shuffle.
    scoring : str or function
        "deviance", which is twice the loss above its least value, and so the squared error for
        the squared loss; or any scikit-learn scorer, by name or as `scorer(estimator, X, y)`.
    rule : "best" or "1se"
        Take the alpha with the best mean score, or the largest within one standard error of it.
    relax : bool, float or list of floats
        Blend each fit with this share of a refit on the columns that it uses. A list is
        cross-validated with alpha, and True stands for [0, 0.25, 0.5, 0.75, 1].
    n_jobs : int, optional
        How many folds run at once, on threads. -1 is one for each core.

    Attributes
    ----------
    alpha_, l1_ratio_, relax_ : float
        The choice. With `penalty=`, `l1_ratio_` is None.
    alpha_best_, alpha_1se_ : float
        What each rule gives.
    coef_, intercept_, result_
        The fit on all rows. With `relax`, `result_` is that of the fit before blending.
    path_ : Path
        The path on all rows at `l1_ratio_`, whose grid is also `alphas_`.
    cv_results_ : dict of arrays
        An entry for each candidate, ready for `pandas.DataFrame`: `param_l1_ratio`,
        `param_alpha`, `param_relax`, `mean_test_score`, `std_test_score`, `sem_test_score`
        (the standard error), `rank_test_score` and `split0_test_score` onwards. Higher is
        better, so the deviance is negated. A fold that could not be scored holds NaN.
    best_index_ : int
        The choice's entry in `cv_results_`.
    """

    def __init__(
        self,
        alphas: Any = None,
        l1_ratio: Any = 0.5,
        *,
        loss: Any = "squared",
        alpha_min_ratio: float | None = None,
        cv: Any = 5,
        scoring: Any = "deviance",
        rule: str = "best",
        relax: Any = False,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        penalty: Any = None,
        solver: Any = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._store(locals())


class ElasticNetClassifierCV(LinearClassifier, Search):
    """`ElasticNetClassifier` with `alpha` and `l1_ratio` chosen by cross-validation.

    It has the parameters and attributes of `ElasticNetRegressorCV`, with the `loss`,
    `class_weight` and `classes_` of `ElasticNetClassifier`. A number of folds is stratified.

    A fold whose training rows lack a class is fitted and scored on the other classes, and one
    with a single class is left out. Class weights count in the deviance, as they do in the fit;
    other scorers get `sample_weight` alone.
    """

    def __init__(
        self,
        alphas: Any = None,
        l1_ratio: Any = 0.5,
        *,
        loss: Any = "logistic",
        alpha_min_ratio: float | None = None,
        cv: Any = 5,
        scoring: Any = "deviance",
        rule: str = "best",
        relax: Any = False,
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
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._store(locals())
