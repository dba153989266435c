"""What the two cost-sensitive classifiers share: reading the amounts, and deciding."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from proxfit import backends, inputs, predictions, settings
from proxfit.arrays import Array, Floats, Mask, to_host
from proxfit.costs.amounts import Amounts, positive_label, read_amounts
from proxfit.costs.fitting import Cases, Fitter
from proxfit.costs.metrics import savings
from proxfit.estimators.base import LinearModel
from proxfit.penalties import ElasticNet
from proxfit.result import Result


def decide(loss: str, z: Floats, amounts: Amounts) -> Mask:
    """The rows to act on, given scores that rise with the positive class."""
    if loss != "log":
        return z > 0
    # Each side has its own probability, as `1 - p` would round a tiny chance of a huge loss away.
    return expit(z) * amounts.gain(1.0) + expit(-z) * amounts.gain(0.0) > 0


class CostModel(ClassifierMixin, LinearModel):
    """A linear score that is turned into the decision with the lower cost."""

    # Amounts mean one thing only, so they follow their rows without being asked for.
    __metadata_request__fit = dict.fromkeys(Amounts._fields, True)
    __metadata_request__predict = dict.fromkeys(Amounts._fields, True)
    __metadata_request__score = dict.fromkeys(Amounts._fields, True)

    l1_ratio: float
    pos_label: Any
    standardize: bool
    random_state: Any
    fit_intercept: bool
    penalty_factor: Any
    lower: Any
    upper: Any
    solver: Any
    tol: float
    max_iter: int | None
    verbose: bool

    def _fitter(self) -> Fitter:
        settings.check_solver(self.solver, self.tol, self.max_iter)
        return Fitter(
            ElasticNet(1.0, self.l1_ratio, self.penalty_factor, self.lower, self.upper),
            settings.flag("fit_intercept", self.fit_intercept),
            settings.flag("standardize", self.standardize),
            self.solver,
            self.tol,
            self.max_iter,
            self.random_state,
            self.verbose,
        )

    def _cases(self, X: Any, y: Any, sample_weight: Any, given: tuple[Any, ...]) -> Cases:
        """Check the data, and record its columns and classes."""
        array = self._read(X)
        if backends.is_foreign(array):
            raise ValueError("X must be a NumPy or SciPy array or a data frame for this estimator")
        array, n = array.tocsr() if sp.issparse(array) else array, array.shape[0]
        self.classes_, codes = inputs.labels(y)
        if len(codes) != n:
            raise ValueError(f"y must have one label for each of the {n} rows, got {len(codes)}")
        labels = self.classes_.tolist()
        position = labels.index(positive_label(labels, self.pos_label))
        self.pos_label_ = labels[position]
        own = (getattr(self, name) for name in Amounts._fields)
        chosen = [b if a is None else a for a, b in zip(given, own, strict=True)]
        amounts = read_amounts(chosen, n, X=X, y=y).priced()
        weight, positive = inputs.weights(sample_weight, n), to_host(codes) == position
        if not weight.any():
            raise ValueError("sample_weight is zero for every row")
        cases = Cases(array, positive, amounts, weight, self._sign)
        if not cases.has_both_classes:
            raise ValueError("sample_weight leaves only one class of y; two are needed")
        if not (amounts.gain(1.0).any() or amounts.gain(0.0).any()):
            raise ValueError("the costs cancel: acting and not acting cost the same on every row")
        return cases

    def _fit(self, fitter: Fitter, cases: Cases, loss: str, C: float, last: Any = None) -> Result:
        """Fit one model and keep it. Amounts per row are training data, and are not kept."""
        self.loss_, self.penalty_ = loss, fitter.penalty(cases, loss, C)
        self.amounts_ = {
            k: None if a.ndim else float(a) for k, a in cases.amounts._asdict().items()
        }
        self._keep(fitter.fit(cases, loss, C, last))
        return self.result_

    @property
    def _sign(self) -> int:
        return 1 if self.pos_label_ == self.classes_[1] else -1

    def _set_coef(self, coef: Array, intercept: Any) -> None:
        self.coef_, self.intercept_ = coef[None, :], np.array([intercept])

    def _get_coef(self) -> tuple[Array, Any]:
        return self.coef_[0], float(self.intercept_[0])

    def _amounts(self, given: tuple[Any, ...], n: int, needed: bool, **rows: Any) -> Amounts:
        """The amounts for new rows: those given, or else the fit's own if they were scalars."""
        fitted = self.amounts_.items()
        chosen = {k: b if a is None else a for a, (k, b) in zip(given, fitted, strict=True)}
        missing = [name for name, amount in chosen.items() if amount is None]
        if missing and needed:
            raise ValueError(
                f"the model was fitted with {' and '.join(missing)} per row, so this call needs "
                f"{', '.join(f'{name}=' for name in missing)} for its rows too. In a pipeline or a "
                "search, call sklearn.set_config(enable_metadata_routing=True) to pass them on"
            )
        amounts = read_amounts([0.0 if a is None else a for a in chosen.values()], n, **rows)
        return amounts.priced() if needed else amounts

    def decision_function(self, X: Any) -> Floats:
        """The linear scores. As everywhere in scikit-learn, they rise with `classes_[1]`."""
        return self._scores(X)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`, as (n, 2).

        Only the loss "log" estimates how likely a class is. Under the others this is how
        strongly the model leans to each action.
        """
        return predictions.probabilities(self._scores(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return predictions.probabilities(self._scores(X), log=True)

    def predict(
        self,
        X: Any,
        *,
        tp_benefit: Any = None,
        tn_benefit: Any = None,
        fp_cost: Any = None,
        fn_cost: Any = None,
    ) -> NDArray[Any]:
        """The decision for each row, as a label: `pos_label_` means "act".

        Only the loss "log" uses the amounts here; the others have learnt them. An amount that
        is left out is the fit's, unless the fit had one per row.
        """
        z, given = to_host(self._scores(X)), (tp_benefit, tn_benefit, fp_cost, fn_cost)
        amounts = self._amounts(given, len(z), self.loss_ == "log", X=X)
        return self._labels(decide(self.loss_, self._sign * z, amounts))

    def _labels(self, act: Mask) -> NDArray[Any]:
        return self.classes_[(act == (self._sign > 0)).astype(np.intp)]

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        tp_benefit: Any = None,
        tn_benefit: Any = None,
        fp_cost: Any = None,
        fn_cost: Any = None,
    ) -> float:
        """The `savings` of the predictions. The amounts are found as for `predict`."""
        z, given = to_host(self._scores(X)), (tp_benefit, tn_benefit, fp_cost, fn_cost)
        amounts = self._amounts(given, len(z), True, X=X, y=y)
        y_pred = self._labels(decide(self.loss_, self._sign * z, amounts))
        return savings(
            y, y_pred, **amounts._asdict(), pos_label=self.pos_label_, sample_weight=sample_weight
        )

    def _facts(self) -> dict[str, str]:
        high = self.classes_.tolist()[1]
        return {
            "acts on": f"{self.pos_label_!r}; a positive coefficient points to {high!r}",
            "loss": self.loss_,
            "C": f"{self.penalty_.C:g}",
            **super()._facts(),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
