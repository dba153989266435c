"""Folds of a cluster's rows, whose targets, weights and offsets stay on the workers."""

import operator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from proxfit import backends
from proxfit._utils import checks
from proxfit.arrays import Array, Floats, Index
from proxfit.backends import lazy
from proxfit.backends.remote import Remote
from proxfit.estimators.folds import Folds
from proxfit.problem import Problem

#: The stratum of a row that has no weight, and so is in no fold.
LEFT_OUT = -1


@dataclass(frozen=True)
class RemoteFolds(Folds):
    """For a scoring that is a mean over rows.

    A shuffle needs only how many rows each block has of each stratum. So its folds can be drawn on
    stand-ins: each block's rows grouped by stratum. That gives the very folds of the real rows.
    """

    #: Each row's class, or 0, or `LEFT_OUT`; None if folds number the real rows.
    strata: Array | None = None

    @classmethod
    def on_workers(cls, problem: Problem, sample_weight: Any, shuffled: bool) -> "RemoteFolds":
        """The folds of `problem`, drawn on stand-ins if they are `shuffled` row by row."""
        assert isinstance(problem.rows, Remote)
        X, y, weight, offset = problem.rows.arrays
        weight = backends.map_rows(_weights, y, weight)
        strata = backends.map_rows(partial(_strata, problem.loss.classifies), y, weight)
        return cls(problem, None, X, y, weight, sample_weight, offset, strata if shuffled else None)

    def to_split(self) -> tuple[Array, Array]:
        if self.strata is None:
            return super().to_split()
        runs = lazy.reduce_blocks(_runs, operator.add, [self.strata])
        labels = np.repeat(*np.transpose(runs))
        return labels, labels != LEFT_OUT

    def _drawn(self, weight: Array, rows: Index) -> Array:
        times = np.bincount(rows, minlength=self.problem.n_samples)
        times = times.astype(np.min_scalar_type(times.max()))  # they go over the network
        return backends.map_rows(_times, weight, times, self.strata).persist()


def _weights(y: Array, weight: Array | None) -> Floats:
    return checks.weights(weight, len(y))


def _strata(classifies: bool, y: Array, weight: Floats) -> Index:
    return np.where(weight > 0, y if classifies else 0, LEFT_OUT).astype(np.intp)


def _runs(strata: Index) -> list[tuple[int, int]]:
    """Each stratum with its count, in the order of their first rows, which a splitter goes by."""
    labels, first, counts = np.unique(strata, return_index=True, return_counts=True)
    return [(int(labels[k]), int(counts[k])) for k in np.argsort(first)]


def _times(weight: Floats, times: Index, strata: Index | None) -> Floats:
    if strata is not None:
        _, first, which = np.unique(strata, return_index=True, return_inverse=True)
        times, grouped = np.empty_like(times), times
        times[np.argsort(first[which], kind="stable")] = grouped
    return weight * times
