"""Cutting a problem into folds, and scoring a fold's fits on the rows that it holds out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from proxfit import backends, inputs
from proxfit._utils import checks
from proxfit.arrays import Array, Floats, Index, Mask, to_host
from proxfit.backends.design import slices
from proxfit.estimators import in_place
from proxfit.estimators.cross_validation import FoldScores
from proxfit.estimators.scoring import HeldOut, Scoring
from proxfit.problem import Problem, predictions

#: The most coefficients, and the most linear scores, that a fold holds at once: 32 MB of each.
BATCH = 2**22
#: The linear score of a class that a fold never saw: finite, but with a probability of 0.
UNSEEN = -1e30

#: The coefficients and the intercepts of several fits, stacked along a first axis on the host.
Stack = tuple[Floats, Floats]
#: The score of each fit in a stack.
Scorer = Callable[[Floats, Floats], Floats]


class Test(NamedTuple):
    """A fold's held-out rows, their total weight, and what scores fits on them."""

    rows: Index
    weight: float
    score: Scorer


@dataclass(frozen=True)
class Folds:
    """The whole problem with its row vectors on the host, from which folds are cut."""

    problem: Problem
    #: X as the user gave it, for a scorer of theirs, and in a form whose rows are cheap to pick.
    given: Any
    X: Array
    y: Array
    weight: Array
    #: The weights without any class weights.
    sample_weight: Array | None
    offset: Array | None

    @classmethod
    def of(cls, problem: Problem, given: Any, sample_weight: Any) -> "Folds":
        """The folds of `problem`, which has checked all its vectors."""
        X = backends.for_refits(problem.X, problem.rows)
        X = sp.csr_array(X) if sp.issparse(X) else X
        given = None if backends.is_foreign(problem.X) else X if sp.issparse(given) else given
        weight = checks.weights(problem.sample_weight, n := problem.n_samples)

        def host(vector: Any, counted: Any = None) -> Any:
            if vector is None:
                return None
            return checks.per_row("a vector", vector, n, ndim=(1, 2), counted=counted)

        # Every row has a valid code for its class, and a splitter may stratify by it.
        y = host(problem.y, None if problem.loss.classifies else weight > 0)
        offset = host(problem.offset, weight > 0)
        return cls(problem, given, X, y, weight, host(sample_weight), offset)

    @property
    def labels(self) -> Floats:
        """What a splitter gets as y."""
        return self.y

    def to_split(self) -> tuple[Array, Array]:
        """The labels and the weights of the rows that folds are to be drawn from."""
        return self.labels, self.weight

    def _drawn(self, weight: Array, rows: Index) -> Array:
        """Weights that pick `rows` on any backend, and count a row that is drawn twice."""
        return weight * np.bincount(rows, minlength=len(weight))

    def score(
        self,
        fits: Callable[[Problem], Iterator[Stack]],
        scoring: Scoring,
        train: Index,
        test: Index,
    ) -> FoldScores | None:
        """The score on `test` of each of the `fits` on `train`; None if it can tell nothing."""
        whole, y, offset, loss = self.problem, self.y, self.offset, self.problem.loss
        weight, seen = self._drawn(self.weight, train), None
        if loss.classifies:
            totals = partial(_class_totals, len(whole.summary.mean))
            present = backends.sum_rows(totals, y, weight) > 0
            if present.sum() < 2:
                return None
            if not present.all():  # every alpha is equally wrong about a class it never saw
                y, seen = inputs.renumber(y, present), present
                offset = None if offset is None else offset[:, present]
        # Targets that all lie on the edge of their domain, as counts of 0 do, have no best fit.
        elif not backends.sum_rows(partial(_count_above, loss.domain.low), y, weight):
            return None
        # The deviance is the fit's own loss, and alone has class weights.
        own = self.weight if scoring.name == "deviance" else self.sample_weight
        shares = backends.map_rows(partial(_shares, seen), self.y, self.weight, own)
        summed = not whole.rows.on_host and in_place.is_a_mean(scoring.name, loss)
        held, scores = (self._in_place if summed else self._on_host)(scoring, test, shares), []
        if held is None:
            return None
        flags = whole.fit_intercept, whole.standardize
        problem = Problem(self.X, y, loss, whole.given_penalty, weight, offset, *flags)
        for coefs, intercepts in fits(problem):
            if seen is not None:
                coefs, intercepts = _widen(coefs, seen, 0.0), _widen(intercepts, seen, UNSEEN)
            scores.append(held.score(coefs, intercepts))
        return FoldScores(np.concatenate(scores), held.rows, held.weight)

    def _in_place(self, scoring: Scoring, test: Index, shares: Array) -> Test | None:
        """Scores the rows `test` on their device or their workers."""
        weight = self._drawn(shares, test)
        if not (total := float(backends.sum_rows(np.sum, weight))):
            return None
        rows = backends.load(self.X, self.y, weight / total, self.offset)
        summed = partial(rows.sum, in_place.totals, scoring.loss, scoring.name)
        test = test if backends.is_lazy(shares) else test[shares[test] > 0]
        return Test(test, total, lambda *stack: summed(*stack)[0])

    def _on_host(self, scoring: Scoring, test: Index, shares: Floats) -> Test | None:
        """Scores them from their linear scores, which come to the host a batch at a time."""
        if not len(test := test[shares[test] > 0]):
            return None
        sample_weight = None if self.sample_weight is None else self.sample_weight[test]
        held = HeldOut(self.given, test, self.y[test], shares[test], sample_weight)
        rows = len(test) if self.problem.rows.on_host else len(self.weight)
        most = BATCH // (rows * (self.problem.summary.classes or 1))

        def score(coefs: Floats, intercepts: Floats) -> Floats:
            stacks = ((coefs[part], intercepts[part]) for part in slices(len(coefs), most))
            return np.concatenate([scoring(held, self._linear(test, *s), *s) for s in stacks])

        return Test(test, float(held.weight.sum()), score)

    def _linear(self, test: Index, coefs: Floats, intercepts: Floats) -> Floats:
        """The linear scores of the rows `test`, from one product: (n, A) or (n, A, K)."""
        if not self.problem.rows.on_host:  # its rows stay where they are
            weight = None if self.weight.all() else self.weight
            z = to_host(predictions.path_scores(self.X, coefs, intercepts, None, weight))[test]
        else:
            flat = coefs.reshape(-1, coefs.shape[-1])
            used = np.flatnonzero(flat.any(axis=0))
            z = (self.X[test][:, used] @ flat.T[used]).reshape(len(test), *intercepts.shape)
            z += intercepts
        return z if self.offset is None else z + self.offset[test][:, None]


def _class_totals(count: int, y: Floats, weight: Floats) -> Floats:
    return np.bincount(y.astype(np.intp), weight, count).astype(np.float64)


def _count_above(low: float, y: Floats, weight: Floats) -> int:
    return int(np.count_nonzero(y[weight > 0] > low))


def _shares(seen: Mask | None, y: Floats, weight: Floats, own: Floats | None) -> Floats:
    """How much each row counts in a score: not at all if it has no weight, or an unseen class."""
    counted = weight > 0 if seen is None else (weight > 0) & seen[y.astype(np.intp)]
    return np.where(counted, 1.0 if own is None else own.astype(np.float64), 0.0)


def _widen(values: Floats, seen: Mask, fill: float) -> Floats:
    """Values for the classes `seen`, along the second axis, among those of all classes."""
    wide = np.full((len(values), len(seen), *values.shape[2:]), fill)
    wide[:, seen] = values
    return wide
