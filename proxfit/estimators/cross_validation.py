"""The one cross-validation loop: split the rows, score each fold, and pool the folds' scores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from threading import Event
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn import model_selection
from sklearn.utils import check_array

from proxfit import backends
from proxfit._utils import checks
from proxfit._utils.threads import threads
from proxfit.arrays import Floats, Index, to_host
from proxfit.paths import reporting

T = TypeVar("T")

#: The folds that `cv=None` stands for, as in scikit-learn.
FOLDS = 5
#: Mean scores that differ by no more than this share are tied, so that rounding decides nothing.
TIED = 1e-12
#: Folds of an X with more values than this do not run side by side unless `n_jobs` says so.
LARGE = 2**22
#: Splitters that never look at y, so that it can stay on a cluster.
BLIND = (
    model_selection.GroupKFold,
    model_selection.GroupShuffleSplit,
    model_selection.KFold,
    model_selection.LeaveOneGroupOut,
    model_selection.PredefinedSplit,
    model_selection.RepeatedKFold,
    model_selection.ShuffleSplit,
    model_selection.TimeSeriesSplit,
)


class FoldScores(NamedTuple):
    """Each candidate's score on one fold, the rows that it was taken on, and their total weight."""

    scores: Floats
    rows: Index
    weight: float


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """Scores with a row for each fold and a column for each candidate. Higher is better."""

    scores: Floats
    #: Each fold's share of the held-out weight. One that could not be scored has none.
    shares: Floats
    #: The folds in one pass over the held-out rows. Further passes bring no new evidence.
    independent: float

    @classmethod
    def of(cls, folds: list[FoldScores | None], candidates: int) -> Self:
        """Pool the folds. One that is None, or NaN for every candidate, is left out."""
        scores, weights = np.full((len(folds), candidates), np.nan), np.zeros(len(folds))
        held = []
        for k, fold in enumerate(folds):
            if fold is not None and not np.isnan(fold.scores).all():
                scores[k], weights[k] = fold.scores, fold.weight
                held.append(fold.rows)
        if not held:
            return cls(scores, weights, 0.0)
        times = np.bincount(np.concatenate(held))
        passes = times.sum() / np.count_nonzero(times)
        return cls(scores, weights / weights.sum(), len(held) / passes)

    def take(self, candidates: Any) -> Self:
        """The table of some of the candidates."""
        return replace(self, scores=self.scores[:, candidates])

    def join(self, *others: Self) -> Self:
        """This table followed by more candidates on the same folds."""
        return replace(self, scores=np.hstack([table.scores for table in (self, *others)]))

    def _average(self, values: Floats) -> Floats:
        counted = self.shares > 0
        return (self.shares[counted, None] * values[counted]).sum(axis=0)

    @cached_property
    def mean(self) -> Floats:
        """Each candidate's score, with the folds counted by their held-out weight."""
        with np.errstate(invalid="ignore"):
            return self._average(self.scores)

    @cached_property
    def std(self) -> Floats:
        """The standard deviation among the folds."""
        with np.errstate(invalid="ignore", over="ignore"):
            return np.sqrt(self._average((self.scores - self.mean) ** 2))

    @property
    def error(self) -> Floats:
        """The standard error of `mean`."""
        return self.std / np.sqrt(max(self.independent - 1, 1))

    @property
    def merit(self) -> Floats:
        """`mean`, with the worst value for a candidate that some fold could not score."""
        return np.where(np.isnan(self.mean), -np.inf, self.mean)

    @property
    def rank(self) -> Index:
        """One more than the number of better candidates."""
        merit = self.merit
        tied = np.maximum(merit * (1 - TIED), merit * (1 + TIED))
        return 1 + len(merit) - np.searchsorted(np.sort(merit), tied, "right")

    @property
    def best(self) -> int:
        """The first of the candidates with the highest mean."""
        return int(self.rank.argmin())

    def require_scores(self) -> None:
        """Raise a ValueError unless some candidate has a mean score."""
        if not self.independent or np.isnan(self.mean).all():
            raise ValueError(
                "no fold of cv could be scored: each lacks a class, a non-zero count or any "
                "weight on one side, or the scoring is not defined on it. Shuffle or stratify."
            )

    def results(self, **parameters: Any) -> dict[str, Any]:
        """An estimator's `cv_results_`, given each candidate's `parameters`."""
        return {
            **{f"param_{name}": values for name, values in parameters.items()},
            "mean_test_score": self.mean,
            "std_test_score": self.std,
            "sem_test_score": self.error,
            "rank_test_score": self.rank,
            **{f"split{k}_test_score": split for k, split in enumerate(self.scores)},
        }


class CrossValidation:
    """An estimator's `cv`, `n_jobs`, `random_state` and `verbose`, applied to its rows."""

    def __init__(self, model: Any, X: Any, y: Any, groups: Any, weight: Any, values: int) -> None:
        """`values` is the number of values that X stores."""
        self.n_jobs, self.verbose = model.n_jobs, model.verbose
        if not (self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs)):
            raise ValueError(f"n_jobs must be None or a whole number but 0, got {self.n_jobs!r}")
        #: One seed for the folds and every fit, so that the order of the threads changes nothing.
        self.seed = _seed(model.random_state)
        classes = hasattr(model, "classes_")
        # A user's own code may not be safe on threads, and a large fit shares out its own rows.
        small = not backends.is_foreign(backends.shared(X)) and values <= LARGE
        self._side_by_side = small and _runs_no_code_of_the_users(model) and not self.verbose
        self.folds = _split(model.cv, X, y, groups, weight, classes, self.seed)
        self._failed, self._stream = Event(), backends.callers_stream(X)

    def run(
        self, score: Callable[[Index, Index], FoldScores | None], candidates: int
    ) -> ScoreTable:
        """Call `score(train, test)` for each fold. It returns None if the fold can tell nothing."""

        def some(run: Iterable[tuple[Index, Index]]) -> list[FoldScores | None]:
            with self._stream():
                return [score(*fold) for fold in run]

        try:
            with threads:
                if self._side_by_side and self.n_jobs is None and effective_n_jobs(None) == 1:
                    folds = sum(threads.map(some, self.folds), [])
                else:
                    pool = Parallel(self.n_jobs, require="sharedmem", return_as="generator")
                    jobs = pool(delayed(some)([fold]) for fold in self.folds)
                    jobs = reporting.progress(jobs, len(self.folds), "folds", self.verbose)
                    folds = sum(jobs, [])
        except BaseException:
            self._failed.set()
            raise
        return ScoreTable.of(folds, candidates)

    def until_failure(self, steps: Iterable[T]) -> Iterator[T]:
        """A fold's steps, cut short by Ctrl-C or another's error. joblib cannot stop a thread."""
        for step in steps:
            if self._failed.is_set():
                raise CancelledError
            yield step


def _runs_no_code_of_the_users(model: Any) -> bool:
    parts = (getattr(model, name, None) for name in ("loss", "penalty", "solver", "scoring"))
    ours = "builtins", "proxfit"
    return all(type(p).__module__.startswith(ours) and not callable(p) for p in parts)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    return 0 if random_state is None else checks.count("random_state", random_state, 0) % 2**32


def _split(
    cv: Any, X: Any, y: Any, groups: Any, weight: Any, classes: bool, seed: int
) -> list[tuple[Index, Index]]:
    """Each fold's training and test rows.

    A number of folds shuffles the rows that have any weight, and keeps any `groups` together.
    """
    rows, cv = np.arange(len(weight)), FOLDS if cv is None else cv
    looks = hasattr(cv, "split") and type(cv) not in BLIND
    y = to_host(y) if looks or (classes and isinstance(cv, Integral)) else rows
    if groups is not None:
        groups = to_host(groups)
        if len(groups) != len(y):
            raise ValueError(f"groups has {len(groups)} entries but X has {len(y)} rows")
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise ValueError(f"cv must be a splitter or at least 2 folds, got {cv}")
        rows = np.flatnonzero(to_host(weight))
        X, y = rows[:, None], y[rows]
        if groups is None:
            kind = model_selection.StratifiedKFold if classes else model_selection.KFold
            cv = kind(cv, shuffle=True, random_state=seed)
        else:
            kind = model_selection.StratifiedGroupKFold if classes else model_selection.GroupKFold
            cv, groups = kind(cv), _renamed(groups[rows], seed)
    X = rows[:, None] if backends.is_foreign(X) else X
    pairs = model_selection.check_cv(cv, y, classifier=classes).split(X, y, groups)
    try:
        folds = [(_pick(rows, train), _pick(rows, test)) for train, test in pairs]
    except IndexError as error:
        raise ValueError(f"cv gave rows that X does not have: {error}") from None
    if not folds:
        raise ValueError("cv gave no folds; a generator of splits can be used only once")
    return folds


def _pick(rows: Index, index: Any) -> Index:
    return rows[to_host(index) if backends.is_foreign(index) else index]


def _renamed(groups: Any, seed: int) -> Index:
    """The groups under random numbers. Unlike `shuffle=True`, that leaves the folds balanced."""
    groups = check_array(groups, input_name="groups", ensure_2d=False, dtype=None)
    names, codes = np.unique(groups, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(names))[codes]
