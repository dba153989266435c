"""Stability selection: how often each column is chosen on half of the rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone, is_classifier

from proxfit import backends, inputs
from proxfit._utils import checks
from proxfit._utils.threads import threads
from proxfit.arrays import Floats, Index, Mask, to_host
from proxfit.estimators.base import LinearModel
from proxfit.paths import reporting
from proxfit.paths.fitted import columns_used

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """What `stability_selection` found. `proxfit.plots.stability` draws it.

    Attributes
    ----------
    frequencies : pandas.Series
        For each of `coef_names_`, the share of the half-samples on which it was not zero.
    threshold : float
        The frequency from which a column counts as `selected`.
    n_candidates : int, optional
        How many columns could have been selected, if not all: constant and excluded ones cannot.

    Examples
    --------
    >>> import pandas as pd, proxfit as pf
    >>> found = pf.Stability(pd.Series({"a": 1.0, "b": 0.0, "c": 0.0, "d": 0.0}), 0.75)
    >>> found.selected, found.false_selections
    (['a'], 0.5)
    """

    frequencies: "pd.Series"
    threshold: float
    n_candidates: int | None = None

    @property
    def selected(self) -> list[str]:
        """The names of the columns that reach the threshold, in their order."""
        return list(self.frequencies.index[self.frequencies >= self.threshold])

    @property
    def false_selections(self) -> float:
        """A bound on the expected number of noise columns among the `selected`.

        It is `q^2 / ((2 threshold - 1) p)`, where a fit uses `q` of the `p` candidates on average.
        """
        q, p = self.frequencies.sum(), self.n_candidates or len(self.frequencies)
        return float(q**2 / ((2 * self.threshold - 1) * p))

    def __repr__(self) -> str:
        count, bound = len(self.selected), self.false_selections
        false = f", at most {bound:.2g} of them expected to be false" * (bound < count)
        shown = f"{count} of {len(self.frequencies)} columns selected at {self.threshold:g}"
        return f"Stability({shown}{false})"


def stability_selection(
    estimator: LinearModel,
    X: Any,
    y: Any,
    *,
    n_pairs: int = 50,
    threshold: float = 0.75,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: bool = False,
    sample_weight: Any = None,
    **fit_params: Any,
) -> Stability:
    """How often each column has a non-zero coefficient when half of the rows are fitted.

    The bound on false selections assumes that the noise columns are equally likely to be chosen,
    and that the fit chooses no worse than at random. It is useful only if a fit uses few columns.

    Parameters
    ----------
    estimator : any of proxfit's linear estimators
        It is copied for each half. One that cross-validates does so on each half.
    X, y, sample_weight, fit_params
        As for its `fit`.
    n_pairs : int
        How many times the rows are cut in two. Both halves are fitted, and share each class evenly.
    threshold : float
        Above 0.5 and at most 1.
    n_jobs : int, optional
        How many fits run at once, on threads. By default as many as BLAS has threads.
    random_state : int or Generator, optional
        Seeds the cuts. None is the seed 0.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    Stability

    Raises
    ------
    ValueError, TypeError
        If a setting is not valid, or as the estimator's `fit` does.

    References
    ----------
    Meinshausen and Bühlmann (2010). Stability selection. doi:10.1111/j.1467-9868.2010.00740.x

    Shah and Samworth (2013). Variable selection with error control: another look at stability
    selection. doi:10.1111/j.1467-9868.2011.01034.x

    Examples
    --------
    >>> import numpy as np, proxfit as pf
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 50))
    >>> y = X[:, 0] - X[:, 1] + rng.standard_normal(200)
    >>> found = pf.stability_selection(pf.ElasticNetRegressor(0.3, l1_ratio=1), X, y)
    >>> found.selected, found.false_selections < 1
    (['x0', 'x1'], True)
    """
    import pandas as pd

    if not isinstance(estimator, LinearModel):
        raise TypeError(f"estimator must be one of proxfit's linear models, got {estimator!r}")
    if not 0.5 < checks.number("threshold", threshold) <= 1:
        raise ValueError(f"threshold must be above 0.5 and at most 1, got {threshold}")
    count = 2 * checks.count("n_pairs", n_pairs)
    named = {"X": X, "y": y, "sample_weight": sample_weight, **fit_params}
    X, y, weight, *rest = inputs.paired(**named)
    fit_params, table = dict(zip(fit_params, rest, strict=True)), inputs.table(X, weight)
    strata = to_host(inputs.labels(y, weight)[1]) if is_classifier(estimator) else None
    n = len(to_host(y)) if backends.is_lazy(table.values) else table.shape[0]
    weight, rng = checks.weights(weight, n), np.random.default_rng(random_state or 0)

    def fit(half: Floats) -> tuple[Mask, Any]:
        # Weights pick the rows on any backend, and leave every half with all the levels.
        model = clone(estimator).fit(table, y, sample_weight=half, **fit_params)
        return columns_used(model.coef_), model

    halves = (half for _ in range(n_pairs) for half in _halves(weight, strata, rng))
    times, selectable = 0, False
    with threads:
        workers = threads.count() if n_jobs is None else n_jobs
        pool = Parallel(workers, require="sharedmem", return_as="generator")
        for found in reporting.progress(pool(map(delayed(fit), halves)), count, "halves", verbose):
            used, model = found
            times, selectable = times + used, selectable | model._selectable
    frequencies = pd.Series(times / count, model.coef_names_, name="frequency")
    return Stability(frequencies, threshold, int(np.count_nonzero(selectable)))


def _halves(weight: Floats, strata: Index | None, rng: np.random.Generator) -> list[Floats]:
    """The weights of two halves of the rows that have any."""
    rows = rng.permutation(np.flatnonzero(weight))
    rows = rows if strata is None else rows[np.argsort(strata[rows], kind="stable")]
    return [weight * np.bincount(rows[k::2], minlength=len(weight)) for k in (0, 1)]
