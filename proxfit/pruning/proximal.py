"""`ProxPruningClassifier`: a pruning objective of the user's choice, as one `Problem`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_consistent_length, validate_data

from proxfit import checks, passes, settings
from proxfit.arrays import Array, Floats, Index, like, namespace
from proxfit.backends import Block, check_devices
from proxfit.backends.ensemble import Ensemble
from proxfit.losses import Loss
from proxfit.losses.multinomial import softmax
from proxfit.penalties import Simplex, TopK
from proxfit.penalties.simplex import project_rows
from proxfit.point import Point
from proxfit.problem import Problem
from proxfit.pruning import functions
from proxfit.pruning.functions import node_regularizer
from proxfit.pruning.members import Members, labels
from proxfit.pruning.search import Selector
from proxfit.pruning.start import first_weights, quadratic
from proxfit.result import Result
from proxfit.solvers import PSGD, ProxGrad, Run, Solver, new_run
from proxfit.solvers.driver import drive

#: A run ends before its last epoch only once it is this close.
TOL = 1e-10
#: A stochastic run that ends this far above its start is done again in full batches, which only
#: go down. Where a gradient vanishes Adam's steps grow, and "L0" then drops good members.
SETBACK = 1.02
STATISTICS = [("loss", "f8"), ("objective", "f8"), ("accuracy", "f8"), ("num_estimators", "i8")]


class ProxPruningClassifier(ClassifierMixin, BaseEstimator):
    """Prunes fitted classifiers by proximal gradient descent. It replaces PyPruning's class.

    With members `h_i` it minimises::

        mean loss(sum_i w_i h_i(x), y) + l_reg * sum_i |w_i| R1(h_i) + l_ensemble_reg * R2(w)

    Parameters
    ----------
    loss : "mse", "cross-entropy" or "hinge2"
        Summed over the classes. On the simplex, cross-entropy collapses onto a few members.
    step_size : float
        The first step of "sgd" and "adam". It falls to zero over the epochs, and is shortened
        where it would diverge or undo a searched start.
    ensemble_regularizer : None, "L0", "L1" or "hard-L0"
        `R2`. "hard-L0" is a limit on the number of members.
    l_ensemble_reg : float
        Its strength, or that limit, where 0 is no limit.
    regularizer : function of one member, or None
        `R1`, at least 0. It is called only if `l_reg` is above 0.
    l_reg : float
    normalize_weights : bool
        Keep the weights on the probability simplex. "L1" is constant there, so it selects
        without normalising, and the survivors are refitted on the simplex.
    batch_size : int
        0 is full-batch proximal gradient, which finds its own step; an epoch is then one step.
    epochs : int
        A budget. Using it up gives no warning.
    verbose : bool
        Show a progress bar with the loss, the accuracy and the members left.
    optimizer : "sgd" or "adam"
    out_path : path, optional
        A folder for `epoch_0.npy`, `epoch_1.npy`, ..., each a record of `loss`, `objective`,
        `accuracy` and `num_estimators`. A run that ends early repeats its last record.
    random_state : int or Generator, optional
        Seeds the order of the batches.

    Attributes
    ----------
    estimators_ : list
        Copies of the kept members.
    weights_ : array
        Their weights.
    classes_ : array
    result_ : Result
        The solver's answer. Its gap is finite only if the problem is convex.
    """

    def __init__(
        self,
        loss: str = "mse",
        step_size: float = 0.1,
        ensemble_regularizer: str | None = "hard-L0",
        l_ensemble_reg: float = 0,
        regularizer: Callable[[Any], float] | None = node_regularizer,
        l_reg: float = 0,
        normalize_weights: bool = True,
        batch_size: int = 256,
        epochs: int = 1,
        verbose: bool = False,
        optimizer: str = "adam",
        out_path: Any = None,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.step_size = step_size
        self.ensemble_regularizer = ensemble_regularizer
        self.l_ensemble_reg = l_ensemble_reg
        self.regularizer = regularizer
        self.l_reg = l_reg
        self.normalize_weights = normalize_weights
        self.batch_size = batch_size
        self.epochs = epochs
        self.verbose = verbose
        self.optimizer = optimizer
        self.out_path = out_path
        self.random_state = random_state

    def prune(self, X: Any, y: Any, estimators: Any) -> Self:
        """Choose among a list of fitted classifiers, or the members of a fitted ensemble.

        `X` and `y` should be rows that the members were not trained on. Each member of a list
        reads all columns of `X` in order, so pass a bagging ensemble itself, not its `estimators_`.
        """
        self._check_settings()
        y = labels(y)
        check_consistent_length(X, y)
        members, classes = Members.of_classifiers(estimators, X, y)
        cost, seen = self._cost(members.estimators, len(members)), members.prepare(X)
        shape = (len(y), len(members), len(classes))
        proba = np.empty(shape, np.float64 if np.prod(shape) < 2**25 else np.float32)
        for i, own in enumerate(members.each(seen)):
            proba[:, i] = own
        target = np.searchsorted(classes, y)
        index, self.weights_ = self._solve(Ensemble.of(proba), target, cost)
        validate_data(self, X, skip_check_array=True)
        kept = members.keep(index)
        self.classes_, self.estimators_ = classes, kept.estimators
        self._layout = kept.features, kept.columns
        return self

    def prune_(self, proba: Any, target: Any, data: Any = None) -> tuple[Array, Array]:
        """Choose members by their predictions alone.

        Parameters
        ----------
        proba : array of shape (N, M, C)
            NumPy, PyTorch or CuPy. It stays on its device and is never copied.
        target : array of shape (N,)
            The labels 0..C-1.
        data : ignored

        Returns
        -------
        idx, weights : arrays of the kind of `proba`
            The kept members, in order, and their weights.
        """
        self._check_settings()
        design = Ensemble.of(proba, "proba")
        check_devices(proba, target=target)
        xp, (rows, size) = design.xp, design.shape
        if xp.isdtype(design.P.dtype, "real floating"):
            checks.floats("proba", [float(xp.min(design.P)), float(xp.max(design.P))])
        y = functions.check_target(target, rows, design.outputs)
        index, weights = self._solve(design, y, self._cost(getattr(self, "estimators_", []), size))
        return like(index, proba), like(weights, proba)

    def _check_settings(self) -> None:
        checks.choice("loss", self.loss, functions.LOSSES)
        checks.choice("optimizer", self.optimizer, dict.fromkeys(["sgd", "adam"]))
        checks.choice("ensemble_regularizer", self.ensemble_regularizer, functions.REGULARIZERS)
        settings.flag("normalize_weights", self.normalize_weights)
        functions.strength(self.ensemble_regularizer, self.l_ensemble_reg, "l_ensemble_reg")
        checks.number("l_reg", self.l_reg)
        checks.number("step_size", self.step_size, strict=True)
        checks.count("batch_size", self.batch_size, 0)
        checks.count("epochs", self.epochs)
        if not (self.regularizer is None or callable(self.regularizer)):
            raise TypeError(f"regularizer must be None or a function, got {self.regularizer!r}")

    def _cost(self, estimators: list[Any], size: int) -> Floats:
        if self.regularizer is None or not self.l_reg:
            return np.zeros(size)
        if len(estimators) != size:
            raise ValueError(
                "with l_reg above 0 the regularizer needs the members: call prune(X, y, "
                f"estimators), or set estimators_ to the {size} members before prune_"
            )
        values = [self.regularizer(member) for member in estimators]
        return self.l_reg * np.array([checks.number("the regularizer's value", v) for v in values])

    def _solve(self, design: Ensemble, y: Any, cost: Floats) -> tuple[Index, Floats]:
        kind, amount, loss = self.ensemble_regularizer, self.l_ensemble_reg, self.loss
        penalty = functions.penalty_for(kind, amount, self.normalize_weights, cost)
        problem = Problem(design, y, functions.LOSSES[loss], penalty, fit_intercept=False)
        start = first_weights(problem, cost)
        run = new_run(problem, TOL, (start, 0.0), self.random_state)
        result, point = self._epochs(self._solver(problem, start), run)
        if result.objective > SETBACK * problem.value(problem.at(run.x)):
            result, point = self._epochs(ProxGrad(), run)
        index, w = np.flatnonzero(point.w), point.w
        if self.normalize_weights and not isinstance(penalty, Simplex):
            if not len(index):  # the simplex needs one member: take the last to have left
                index = (point.gradient[:-1] / (cost + amount)).argmin(0, keepdims=True)
            survivors = design.take_columns(index)
            part = Problem(survivors, y, problem.loss, Simplex(cost[index]), fit_intercept=False)
            start = Selector(*quadratic(part, cost[index])).convex
            result, point = drive(ProxGrad(), new_run(part, 1e-8, (start, 0.0)), 100)
            w = np.zeros(len(cost))
            w[index] = point.w
        self.result_ = replace(result, coef=w, message=_message(result))
        return np.flatnonzero(w), w[w != 0]

    def _solver(self, problem: Problem, start: Floats) -> Solver:
        if not self.batch_size:
            return ProxGrad()
        step, penalty = self.step_size, problem.penalty
        if self.optimizer == "adam" and np.ptp(start):
            # Adam's step is a distance, and one as long as a weight would undo the search.
            step /= int(np.count_nonzero(start))
        if not isinstance(penalty, Simplex):
            # Members agree, so free weights all move together and a long step diverges.
            moving = penalty.k if isinstance(penalty, TopK) else problem.n_features
            curvature = problem.loss.smoothness * float(np.mean(problem.spread[:-1] ** 2))
            step = min(step, 1 / (moving * curvature))
        return PSGD(self.optimizer, step, lambda done: 1 - done / self.epochs, self.batch_size)

    def _epochs(self, solver: Solver, run: Run) -> tuple[Result, Point]:
        """Run the solver, with the progress bar and the files that were asked for."""
        if not self.verbose and self.out_path is None:
            return drive(solver, run, self.epochs)
        if self.out_path is not None:
            Path(self.out_path).mkdir(parents=True, exist_ok=True)
        problem = run.problem
        records: list[NDArray[Any]] = []

        def save(record: NDArray[Any]) -> None:
            if self.out_path is not None:
                np.save(Path(self.out_path) / f"epoch_{len(records)}.npy", record)
            records.append(record)

        def watch(point: Point) -> dict[str, Any]:
            accuracy = float(problem.rows.sum(_hits, problem.loss, point.x)[0])
            left = np.count_nonzero(point.w)
            save(np.array((point.loss, problem.value(point), accuracy, left), STATISTICS))
            return {"loss": f"{point.loss:.4g}", "accuracy": f"{accuracy:.2%}", "members": left}

        answer = drive(solver, run, self.epochs, self.verbose, watch)
        # Scripts read a file for each epoch, and the epochs left out would have changed nothing.
        while self.out_path is not None and 0 < len(records) < self.epochs:
            save(records[-1])
        return answer

    def _require_pruned(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("this pruner has no members yet; call prune(X, y, estimators)")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def num_estimators(self) -> int:
        """The number of kept members."""
        self._require_pruned()
        return len(self.estimators_)

    def predict_proba(self, X: Any) -> Floats:
        """The weighted mean of the members' probabilities.

        Weights that are not normalised give scores. These go through the softmax under
        cross-entropy, and otherwise to the nearest probabilities.
        """
        self._require_pruned()
        if not self.estimators_:
            raise ValueError("no member was kept; lower l_ensemble_reg or l_reg and prune again")
        members = Members(self.estimators_, *self._layout, len(self.classes_))
        seen = members.prepare(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        z = members.combine(seen, self.weights_)
        if self.normalize_weights or self.loss == "mse":
            return project_rows(z)
        return softmax(z) if self.loss == "cross-entropy" else project_rows(z / 2)

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _hits(block: Block, loss: Loss, x: Floats) -> tuple[Array]:
    xp, z = namespace(block.y), passes.scores(block, loss, x).z
    right = xp.astype(xp.argmax(z, axis=1), block.y.dtype) == block.y
    return (block.weight @ xp.astype(right, block.weight.dtype),)


def _message(result: Result) -> str:
    if result.certified:
        state = f"a duality gap of {result.gap:.2g}"
    else:
        state = (
            f"a stationarity of {result.stationarity:.2g} "
            "(not certified: only a convex problem with a penalty or a constraint is)"
        )
    return f"{'converged' if result.converged else 'ended'} at epoch {result.n_iter} with {state}"
