"""Choosing `alpha`, `l1_ratio` and the relaxation by cross-validation."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from proxfit import inputs, paths
from proxfit._utils import checks
from proxfit.arrays import Floats, like, to_host
from proxfit.estimators import in_place, out_of_fold
from proxfit.estimators.base import LinearModel
from proxfit.estimators.cross_validation import CrossValidation, ScoreTable
from proxfit.estimators.folds import BATCH, Folds, Stack
from proxfit.estimators.scoring import Scoring
from proxfit.paths import relaxed, reporting, settings
from proxfit.paths.continuation import follow
from proxfit.paths.grid import Grid
from proxfit.problem import Problem, predictions
from proxfit.result import Result
from proxfit.solvers import new_run, pick, threads_for
from proxfit.solvers.driver import drive
from proxfit.solvers.runs import Fits


@dataclass(frozen=True)
class Curve:
    """One penalty's alphas, with a column of `table` for each alpha and share of the refit."""

    penalty: Any
    alphas: Floats
    table: ScoreTable

    def extension(self, grid: Grid) -> Floats:
        """The alphas that the grid should grow by."""
        return grid.extension(self.alphas, self.table.merit.reshape(len(self.alphas), -1).max(1))

    def extended(self, more: "Curve") -> Self:
        """This curve followed by smaller alphas."""
        alphas = np.append(self.alphas, more.alphas)
        return replace(self, alphas=alphas, table=self.table.join(more.table))

    def thinned(self, grid: Grid) -> Self:
        """The curve with the number of alphas that was asked for."""
        columns = np.arange(len(self.table.mean)).reshape(len(self.alphas), -1)
        kept = grid.thinned(len(self.alphas), self.table.best // columns.shape[1])
        return replace(self, alphas=self.alphas[kept], table=self.table.take(columns[kept].ravel()))


class PathTuner:
    """Fits paths on the folds of one problem, and scores them."""

    def __init__(
        self,
        model: "TunedModel",
        folds: Folds,
        validation: CrossValidation,
        scoring: Scoring,
        shares: Floats,
    ) -> None:
        self.folds, self.validation, self.shares, self.tol = folds, validation, shares, model.tol
        self.scoring = scoring
        self._solving = model.solver, model.tol, model.max_iter, validation.seed
        #: Why any fits stopped early.
        self.messages: list[str] = []

    def runs(self, problem: Problem, alphas: Floats, lazy: bool = False) -> Iterator[Fits]:
        """The fits at `alphas`, as `follow` gives them."""
        for run in self.validation.until_failure(follow(problem, alphas, *self._solving, lazy)):
            self.messages += run.messages
            yield run

    def result(self, problem: Problem, fit: Fits) -> Result:
        """The whole record of one of those fits."""
        solver, tol, max_iter, seed = self._solving
        problem = problem.times(float(fit.alphas[0]))
        run = new_run(problem, tol, (fit.coefs[0], fit.intercepts[0]), seed)
        run.point = problem.at(run.x)
        return drive(pick(solver, problem), run, max_iter, spent=int(fit.n_iters[0]))[0]

    def _stacks(self, problem: Problem, alphas: Floats) -> Iterator[Stack]:
        """The fits as arrays, in batches of about `BATCH` numbers."""
        batch, most = [], BATCH // (math.prod(problem.coef_shape) * len(self.shares))
        for run in self.runs(problem, alphas, lazy=True):  # the other threads have other folds
            batch.append(run)
            if sum(map(Fits.size, batch)) >= most or run.alphas[-1] == alphas[-1]:
                fits, batch = Fits.joined(batch), []
                yield fits.coefs, fits.intercepts

    def _candidates(self, requests: list[tuple[Any, Floats]], fold: Problem) -> Iterator[Stack]:
        for penalty, alphas in requests:
            problem = fold.with_penalty(penalty)
            stacks = self._stacks(problem, alphas)
            if self.shares.any():
                refitter = relaxed.Refitter(problem, self.tol, self.messages)
                stacks = (refitter.blend(*stack, self.shares) for stack in stacks)
            yield from stacks

    def _score(self, requests: list[tuple[Any, Floats]]) -> list[Curve]:
        """The curve of each penalty at its alphas, from one pass over the folds."""
        ends = len(self.shares) * np.cumsum([len(alphas) for _, alphas in requests])
        fits = partial(self._candidates, requests)
        if out_of_fold.must_pool(self.folds, self.validation, self.scoring):
            table = out_of_fold.pooled_auc(self.folds, self.validation, fits, ends[-1])
        else:
            table = self.validation.run(partial(self.folds.score, fits, self.scoring), ends[-1])
        return [
            Curve(*request, table.take(slice(start, end)))
            for request, start, end in zip(requests, [0, *ends], ends, strict=False)
        ]

    def held_out_scores(self, penalty: Any, alphas: Floats, share: float) -> Floats:
        """Each row's linear scores at the last of `alphas`, from the folds that hold it out."""

        def last(fold: Problem) -> Iterator[Stack]:
            problem = fold.with_penalty(penalty)
            coefs, intercepts = deque(self._stacks(problem, alphas), maxlen=1)[0]
            stack = coefs[-1:], intercepts[-1:]
            if share:
                refitter = relaxed.Refitter(problem, self.tol, self.messages)
                stack = refitter.blend(*stack, np.array([share]))
            yield stack

        return out_of_fold.linear_scores(self.folds, self.validation, last, 1)[:, 0]

    def curves(self, problems: list[Problem], grid: Grid) -> list[Curve]:
        """A curve for each problem's penalty, grown while its last alpha is the best one."""
        curves = self._score([(each.given_penalty, grid.values(each)) for each in problems])
        while growing := {k: a for k, c in enumerate(curves) if len(a := c.extension(grid))}:
            requests = [(curves[k].penalty, alphas) for k, alphas in growing.items()]
            for k, more in zip(growing, self._score(requests), strict=True):
                curves[k] = curves[k].extended(more)
        return [curve.thinned(grid) for curve in curves]


class TunedModel(LinearModel):
    """A path on each fold, then one on all rows, from which the chosen fit is taken."""

    alphas: Any
    l1_ratio: Any
    alpha_min_ratio: float | None
    rule: str
    relax: Any
    cv: Any
    #: Whether the user's grid ends at its best alpha. Release 0.1.0 did not record that.
    _grid_ends_at_best = False
    _folds = Folds
    keep_predictions = False

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """Cross-validate, choose, and fit on all rows.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
        y : array of shape (n,)
        sample_weight, offset : numbers or arrays of shape (n,), optional
            Both reach each fold's fit and its score. A multinomial offset is (n, K).
        groups : array of shape (n,), optional
            Passed to the splitter. With a number of folds, each group is kept in one fold.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If a setting or the data is not valid, or if no fold can be scored.

        Warns
        -----
        ConvergenceWarning
            Once, if any fits stop early.
        """
        with threads_for(self.solver):
            return self._tune(X, y, sample_weight, offset, groups)

    def _tune(self, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any) -> Self:
        ratios, terms = self._l1_ratios(), (self.penalty_factor, self.lower, self.upper)
        penalties = [settings.penalty(self.penalty, 1.0, ratio, *terms) for ratio in ratios]
        grid, shares = Grid(self.alphas, self.alpha_min_ratio), relaxed.shares(self.relax)
        cautious = checks.choice("rule", self.rule, {"best": False, "1se": True})
        settings.check_solver(self.solver, self.tol, self.max_iter)
        keep = settings.flag("keep_predictions", self.keep_predictions)
        self.__dict__.pop("cv_predictions_", None)
        X, y, sample_weight, offset, groups = inputs.paired(
            X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups
        )
        whole = self._problem(X, y, sample_weight, offset, penalties[0])
        if not (loss := whole.loss).rowwise and self._folds is Folds:
            raise ValueError(f"cross-validation needs a loss that is a sum over rows, not {loss}")
        pick(self.solver, whole)
        grid.require_room(whole)
        X = X.values if isinstance(X, inputs.Table) else X
        scoring = Scoring(self, weighted=sample_weight is not None)
        if whole.rows.remote and in_place.is_a_mean(scoring.name, loss) and not keep:
            from proxfit.estimators.remote_folds import RemoteFolds

            shuffled = groups is None and isinstance(self.cv, Integral | None)
            folds: Folds = RemoteFolds.on_workers(whole, sample_weight, shuffled)
        else:
            folds = self._folds.of(whole, X, sample_weight)
        labels, weight = folds.to_split()
        validation = CrossValidation(self, X, labels, groups, weight, whole.summary.size)
        tuner = PathTuner(self, folds, validation, scoring, shares)

        problems = [whole.with_penalty(penalty) for penalty in penalties]
        curves = tuner.curves(problems, grid)
        row, column = self._choose(curves, ratios, shares, cautious)
        problem, self.alphas_, self.scoring_ = problems[row], curves[row].alphas, tuner.scoring.name
        at_end = self.alpha_best_ == self.alphas_[-1] < self.alphas_[0]
        self._grid_ends_at_best = bool(grid.fixed and at_end)

        runs = tuner.runs(problem, self.alphas_)
        runs = reporting.progress(runs, len(self.alphas_), "path", self.verbose, Fits.size)
        fits = Fits.joined(list(runs))
        self.path_ = paths.Path.of(problem, fits, getattr(self, "classes_", None), self.unseen)
        self._keep(fit := tuner.result(problem, fits.take(slice(column, column + 1))))
        if self.relax_:
            refitter = relaxed.Refitter(problem, self.tol, tuner.messages)
            stack = to_host(fit.coef)[None], to_host(fit.intercept)[None]
            (coef,), (b,) = refitter.blend(*stack, np.array([self.relax_]))
            self._set_coef(like(coef, fit.coef), like(b, fit.coef) if b.ndim else float(b))
        if keep:
            z = tuner.held_out_scores(
                problem.given_penalty, self.alphas_[: column + 1], self.relax_
            )
            with np.errstate(invalid="ignore"):
                if loss.gives_probabilities:
                    z = predictions.probabilities(loss, z)
                elif not (loss.classifies or loss.joint):
                    z = predictions.mean(loss, z)
            self.cv_predictions_ = z
        reporting.warn_once(tuner.messages)
        return self

    def _l1_ratios(self) -> list[Any]:
        ratios = np.atleast_1d(checks.floats("l1_ratio", self.l1_ratio))
        if ratios.ndim != 1 or not len(ratios):
            raise ValueError(f"l1_ratio must be a number or a list of them, got {self.l1_ratio!r}")
        if self.penalty is not None and len(ratios) > 1:
            raise ValueError("l1_ratio belongs to the default penalty; with penalty=, leave it out")
        return ratios.tolist() if self.penalty is None else [None]

    def _choose(
        self, curves: list[Curve], ratios: list[Any], shares: Floats, cautious: bool
    ) -> tuple[int, int]:
        """Record the table and the choice, and return its place among the curves and alphas."""
        table = ScoreTable.join(*(curve.table for curve in curves))
        table.require_scores()
        grids = np.array([curve.alphas for curve in curves])
        shape, best = (*grids.shape, len(shares)), table.best  # a tie goes to the larger alpha
        row, column, layer = map(int, np.unravel_index(best, shape))
        floor = table.merit[best] - np.nan_to_num(table.error[best])
        within = int((table.merit.reshape(shape)[row, :, layer] >= floor).argmax())
        chosen = within if cautious else column

        rows, columns, layers = np.indices(shape).reshape(3, -1)
        self.cv_results_ = table.results(
            l1_ratio=np.array(ratios, dtype=np.float64)[rows],
            alpha=grids[rows, columns],
            relax=shares[layers],
        )
        self.best_index_ = int(np.ravel_multi_index((row, chosen, layer), shape))
        self.alpha_best_, self.alpha_1se_ = float(grids[row, column]), float(grids[row, within])
        self.alpha_ = float(grids[row, chosen])
        self.l1_ratio_, self.relax_ = ratios[row], float(shares[layer])
        return row, chosen

    def _overview(self) -> dict[str, str]:
        results, index = self.cv_results_, self.best_index_
        mean, error = results["mean_test_score"][index], results["sem_test_score"][index]
        lines = {"alpha": f"{self.alpha_:.6g}"}
        if self.l1_ratio_ is not None:
            lines["l1_ratio"] = f"{self.l1_ratio_:g}"
        if self.relax_:
            lines["relax"] = f"{self.relax_:g} (the objective and gap are those before relaxing)"
        mean = -mean if self.scoring_ == "deviance" else mean
        doubt = (
            "pooled over the folds" if np.isnan(error) else f"with a standard error of {error:.2g}"
        )
        lines["held out"] = f"{self.scoring_} {mean:.6g}, {doubt}"
        if self._grid_ends_at_best:
            lines["note"] = "the best score is at the smallest alpha; a longer grid may do better"
        return lines | super()._overview()
