"""What every linear estimator shares: reading the data, keeping an answer, predicting."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from proxfit import backends, inputs
from proxfit._utils import checks
from proxfit.arrays import Array, like
from proxfit.backends.variables import Variables
from proxfit.estimators import exchange, metrics, summary
from proxfit.estimators.summary import TOP, Summary
from proxfit.losses import LOSSES, Logistic, Loss, MultiSquared, Squared, as_loss
from proxfit.paths import settings
from proxfit.problem import Problem, predictions
from proxfit.problem.covariance import StandardErrors
from proxfit.result import Result

if TYPE_CHECKING:
    import pandas as pd

#: Why most fits have no standard errors.
PENALISED = "only fit() with alpha=0 and no bounds gives valid ones; see stability_selection"


class LinearModel(BaseEstimator):
    """A model whose scores are `X coef + intercept + offset`."""

    loss: Any
    fit_intercept: bool
    standardize: bool
    penalty_factor: Any
    lower: Any
    upper: Any
    penalty: Any
    solver: Any
    tol: float
    max_iter: int | None
    random_state: Any
    verbose: bool
    loss_: Any
    coef_: Array
    predict: Callable[..., Array]
    intercept_: Any
    _needs_offset = False
    # Release 0.1.0 stored none of these.
    unseen = "error"
    _variables: Variables | None = None
    #: Each column's standard deviation; without an intercept, its root mean square.
    _sizes: Any = None
    _errors: StandardErrors | str = PENALISED
    #: The names of y's columns, if it was a frame.
    _responses: NDArray[Any] | None = None

    def _store(self, parameters: dict[str, Any]) -> None:
        """Keep the constructor's arguments as they are, which is all that scikit-learn allows."""
        self.__dict__.update((k, v) for k, v in parameters.items() if k != "self")

    def _targets(self, y: Any, sample_weight: Any) -> tuple[Loss, Array, Any]:
        """The loss, y and the weights for a problem."""
        raise NotImplementedError

    def _read(self, X: Any, sample_weight: Any) -> inputs.Table:
        """X as numbers to fit on. Records its width and its columns' names."""
        checks.choice("unseen", self.unseen, inputs.UNSEEN)
        table = inputs.table(X, sample_weight)
        # The old answer must not outlive the names that it belongs to, should this fit fail.
        self.__dict__.pop("coef_", None)
        inputs.record_columns(self, table)
        self._variables = table.variables
        return table

    def _problem(self, X: Any, y: Any, sample_weight: Any, offset: Any, penalty: Any) -> Problem:
        """The problem for `inputs.paired` rows. Records their columns, classes and loss."""
        table = self._read(X, sample_weight)
        backends.check_devices(table.values, y=y, sample_weight=sample_weight)
        loss, y, weight = self._targets(y, sample_weight)
        flags = self.fit_intercept, self.standardize
        problem = Problem(table, y, loss, penalty, weight, offset, *flags)
        self.loss_, self._needs_offset = problem.loss, offset is not None
        self._sizes, terms = problem.sizes[:-1], problem.penalty.block_terms()
        #: The columns that a fit could select: neither constant nor held at one value.
        self._selectable = ~problem.idle & (terms is None or terms.lower < terms.upper)
        return problem

    def _warm_start(self, wanted: Any) -> tuple[Array, Any] | None:
        """The last answer, if there is one and the setting `warm_start` asks for it."""
        warm = settings.flag("warm_start", wanted) and self.__sklearn_is_fitted__()
        return self._get_coef() if warm else None

    def _keep(self, result: Result, errors: StandardErrors | str = PENALISED) -> None:
        """Record a fit, with its standard errors or the reason that it has none."""
        self.result_, self.n_iter_, self._errors = result, result.n_iter, errors
        self._set_coef(result.coef, result.intercept)

    def _set_coef(self, coef: Array, intercept: Any) -> None:
        self.coef_, self.intercept_ = coef, intercept

    def _get_coef(self) -> tuple[Array, Any]:
        """The coefficients and the intercept in a problem's shapes."""
        return self.coef_, self.intercept_

    def _scores(self, X: Any, offset: Any = None) -> Array:
        """(n,) scores, or (n, K) with a row of coefficients for each class."""
        check_is_fitted(self)
        inputs.match_columns(self, X)  # first, as a wrong column may well be a text or empty one
        array, offset, weight = predictions.new_rows(X, offset, self._variables, self.unseen)
        predictions.require_offset(offset, self._needs_offset)
        return backends.linear(array, *self._get_coef(), offset, weight)

    def _outcomes(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> tuple[Any, Array, Any]:
        """y, the predictions and the weights, row for row."""
        X, y, weight, offset = inputs.paired(X=X, y=y, sample_weight=sample_weight, offset=offset)
        X = inputs.weighted(X, weight, self._variables)
        return inputs.vector(y), self.predict(X, offset), weight

    @property
    def coef_names_(self) -> NDArray[Any]:
        """The name of each coefficient: its column's, or `variable=level`; x0, x1, ... if none."""
        check_is_fitted(self)
        variables = self._variables
        names = inputs.fitted_names(self) if variables is None else variables.coef_names
        return np.array(inputs.display_names(names, range(self.coef_.shape[-1])), dtype=object)

    def coef_table(self, robust: bool = False, level: float = 0.95) -> "pd.DataFrame":
        """The coefficients by name and, for a fit with `alpha=0`, their standard errors.

        Parameters
        ----------
        robust : bool
            Take the sandwich errors, which do not trust the model's variance. A loss that is no
            likelihood, and a fit with class weights, always do.
        level : float
            The coverage of the intervals.

        Returns
        -------
        pandas.DataFrame
            Indexed by "(intercept)" and `coef_names_`, once for each `class` or `response` if
            there are several. It has `coef`; `standardized`, which is that times the column's
            standard deviation; and any `odds_ratio`, `rate_ratio` or `hazard_ratio`. An unpenalised
            fit adds `std_error`, `statistic`, `p_value`, `ci_lower`, `ci_upper`, the ratio's
            interval, and `aliased`, which marks a column that earlier ones explain.

        Raises
        ------
        ValueError
            If robust errors are asked of a fit that has no errors.

        Examples
        --------
        >>> import proxfit as pf
        >>> model = pf.ElasticNetRegressor(alpha=0).fit([[0], [1], [2], [3]], [1, 3, 4, 8])
        >>> model.coef_table()[["coef", "std_error", "p_value"]].round(3)
                     coef  std_error  p_value
        (intercept)   0.7      0.794    0.471
        x0            2.2      0.424    0.035
        """
        check_is_fitted(self)
        return summary.coef_table(self, settings.flag("robust", robust), level)

    def summary(self, top: int | None = TOP) -> Summary:
        """The non-zero coefficients by name, with the objective and the gap, as text.

        Parameters
        ----------
        top : int or None
            If more columns are in use, show this many, largest standardised coefficient first.

        Returns
        -------
        str
            It shows as a table at a prompt, without `print`.
        """
        check_is_fitted(self)
        return summary.as_text(self, top)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        """In a notebook, the summary goes below scikit-learn's diagram of the settings."""
        bundle: dict[str, str] = super()._repr_mimebundle_(**kwargs)
        if "text/html" in bundle and self.__sklearn_is_fitted__():
            bundle["text/html"] += summary.as_html(self)
        return bundle

    def to_json(self) -> str:
        """The fitted model as text, which `proxfit.from_json` or any language can score from.

        Returns
        -------
        str
            The names, levels, coefficients, link, classes and certificate.

        Raises
        ------
        ValueError
            If the loss is your own, or a class or a column's name is neither text nor a number.
        """
        check_is_fitted(self)
        return exchange.to_json(self)

    def _exported(self) -> dict[str, Any]:
        """What the JSON must hold beyond a linear score."""
        return {}

    def _imported(self, content: dict[str, Any]) -> None:
        """Take back what `_exported` gave."""

    def _overview(self) -> dict[str, str]:
        """The lines above the coefficients in `summary`."""
        result = self.result_
        return {
            "objective": f"{result.objective:.10g}",
            "gap": f"{result.gap:.2g}",
            "status": result.message,
        }

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _named_loss(self) -> Any:
        """The loss as an object, or None for an unknown name, which `fit` reports."""
        return LOSSES.get(self.loss) if isinstance(self.loss, str) else self.loss


class LinearRegressor(RegressorMixin, LinearModel):
    """Predictions of numbers."""

    def _targets(self, y: Any, sample_weight: Any) -> tuple[Loss, Array, Any]:
        if (loss := as_loss(self.loss)).classifies:
            raise ValueError(f"loss {self.loss!r} is for classes; use ElasticNetClassifier")
        if loss.joint:
            raise ValueError(f"loss {self.loss!r} is for survival times; use ElasticNetCox")
        self._responses = inputs.column_names(y)
        return loss, inputs.vector(y), sample_weight

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The predicted mean of y: the loss's inverse link of the linear score.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
        offset : float or array of shape (n,), optional
            A model that was fitted with one needs one here too.

        Returns
        -------
        array of shape (n,), or (n, K) for several responses
            Of X's kind, and lazy for Dask.

        Raises
        ------
        ValueError
            If X lacks the fitted columns or has a missing value, or the offset is missing.
        """
        z = self._scores(X, offset)
        return predictions.mean(self.loss_, z)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The coefficient of determination, R^2, of the predictions; the mean over responses.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`.

        Returns
        -------
        float

        Raises
        ------
        ValueError
            If the rows do not match, or as for `predict`.
        """
        return metrics.r2(*self._outcomes(X, y, sample_weight, offset))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        loss = self._named_loss()
        tags.target_tags.positive_only = isinstance(loss, Loss) and loss.domain.low >= 0
        tags.target_tags.multi_output = type(loss) in (Squared, MultiSquared)
        return tags


def _has_probabilities(model: "LinearClassifier") -> bool:
    loss = model.loss_ if model.__sklearn_is_fitted__() else model._named_loss()
    if not getattr(loss, "gives_probabilities", False):
        raise AttributeError(f"the loss {loss} gives scores but no probabilities")
    return True


class ClassModel(ClassifierMixin, LinearModel):
    """A model of classes. With one score for two, `coef_` is (1, p), as in scikit-learn."""

    classes_: NDArray[Any]

    def _set_coef(self, coef: Array, intercept: Any) -> None:
        if coef.ndim == 1:
            coef, intercept = coef[None, :], like([float(intercept)], coef)
        self.coef_, self.intercept_ = coef, intercept

    def _get_coef(self) -> tuple[Array, Any]:
        if self.coef_.shape[0] == 1:
            return self.coef_[0, :], float(self.intercept_[0])
        return self.coef_, self.intercept_


class LinearClassifier(ClassModel):
    """Predictions of the most likely class."""

    class_weight: Any

    def _targets(self, y: Any, sample_weight: Any) -> tuple[Loss, Array, Any]:
        loss = as_loss(self.loss)
        if not loss.classifies:
            raise ValueError(f"loss {self.loss!r} is not for classes; use ElasticNetRegressor")
        self.classes_, codes, weight = inputs.weighted_labels(y, sample_weight, self.class_weight)
        return inputs.loss_for(loss, self.classes_), codes, weight

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The linear scores.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
        offset : float or array of shape (n,) or (n, K), optional
            A model that was fitted with one needs one here too.

        Returns
        -------
        array of shape (n, K), or with two classes (n,)
            Those of two classes are positive for `classes_[1]`.

        Raises
        ------
        ValueError
            If X lacks the fitted columns or has a missing value, or the offset is missing.
        """
        z = self._scores(X, offset)
        return z[:, 1] - z[:, 0] if z.ndim == 2 and z.shape[1] == 2 else z

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The class with the best score in each row.

        Parameters
        ----------
        X, offset
            As for `decision_function`.

        Returns
        -------
        array of shape (n,)

        Raises
        ------
        ValueError
            As for `decision_function`.
        """
        z = self._scores(X, offset)
        return predictions.labels(self.classes_, z)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The probability of each of `classes_`. A loss that gives none lacks this method.

        Parameters
        ----------
        X, offset
            As for `decision_function`.

        Returns
        -------
        array of shape (n, K)

        Raises
        ------
        ValueError
            As for `decision_function`.
        """
        z = self._scores(X, offset)
        return predictions.probabilities(self.loss_, z)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0.

        Parameters
        ----------
        X, offset
            As for `decision_function`.

        Returns
        -------
        array of shape (n, K)

        Raises
        ------
        ValueError
            As for `decision_function`.
        """
        z = self._scores(X, offset)
        return predictions.probabilities(self.loss_, z, log=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy of the predictions.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`.

        Returns
        -------
        float

        Raises
        ------
        ValueError
            If the rows do not match, or as for `predict`.
        """
        return metrics.accuracy(*self._outcomes(X, y, sample_weight, offset))

    def __sklearn_tags__(self) -> Tags:
        tags, loss = super().__sklearn_tags__(), self._named_loss()
        several = type(loss) is Logistic or getattr(loss, "multiclass", False)
        tags.classifier_tags.multi_class = several
        return tags
