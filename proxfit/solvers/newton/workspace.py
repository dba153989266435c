"""What all the working sets of one problem share."""

import math

import numpy as np

from proxfit.arrays import Floats, Index
from proxfit.backends import Local
from proxfit.backends.views import Costs, Entries, Storage
from proxfit.losses.compiled import Compiled
from proxfit.penalties.blocks import L1
from proxfit.problem import CentredProblem, fused
from proxfit.solvers.newton import levelling
from proxfit.solvers.newton.joint import joint_costs
from proxfit.solvers.newton.setbacks import Setbacks
from proxfit.solvers.newton.subproblems import Units
from proxfit.solvers.newton.working_set import FEWEST, LONGEST_RUN, MOST_SCREENED, WorkingSet

#: Rows for each entry in a sample on a device or a cluster: many, as a step saved is a whole pass.
SAMPLED_ROWS = 28
#: The most entries that are all kept in play for it, and the largest share of the rows that it is.
MOST_SAMPLED, TALL = 600, 0.125
#: The most values times classes for `screening`. On more, a path gains from checking a whole run
#: of alphas with one product, and a fit from threads.
SCREENED_PATH, SCREENED_FIT = 6e5, 2e6
#: Nanoseconds for a loss's formulas on one score.
SCORE = 6.0
#: The evaluations that sampled Hessians would cost a quadratic loss: at least, and at most. They
#: cost one more for each entry in this many rows.
SPARED, MOST_SPARED, SPARED_ROWS = 10, 22, 1500
#: A quadratic loss on so few entries may take the Hessian of all, however few it will use.
FEW_ENTRIES = 176
#: With fewer rows than this inside the margin for each entry, the classes may be separable; and so
#: they may if those rows, which can be repeats, are on average no further inside than this.
SEPARABLE, SHALLOW = 3, 0.1


class Workspace:
    """The columns' storage, the rows' memory, and what earlier working sets have shown."""

    def __init__(self, problem: CentredProblem, solves: int) -> None:
        #: The problem, and the number of alphas that it will be solved for.
        self.problem, self.solves = problem, solves
        self.width, self.classes = len(problem.scales), math.prod(problem.coef_shape[:-1])
        self.size = self.width * self.classes
        self.storage: Storage | None = None
        few = problem.loss.quadratic and 4 * self.size < problem.summary.count
        if few and self.size > FEW_ENTRIES:  # a ridge will use them all
            few = problem.blocks is not None and problem.blocks.is_smooth()
        if isinstance(problem.rows, Local):
            brief = few or solves == 1
            self.storage = problem.rows.whole.design.storage(problem.scales[:-1], brief)
        if self.storage is not None:
            self.formulas = fused.Formulas(problem.local_rows(), problem.loss, self.classes)
        #: Whether `formulas` holds the rows' weights at some point near the iterate.
        self.weighed = False
        self.setbacks = Setbacks()
        #: Whether a quadratic loss may be evaluated from its Hessian, which costs digits.
        self.may_round = False
        #: Whether the Hessian of all the entries serves, so that X need be read only for it.
        self.one_hessian_serves = bool(
            few and self.storage and self.exact_pays(self.costs(np.arange(self.size)), self.size)
        )
        self.may_screen = self._suits_screening() and not self.takes_all()
        self._memory = np.empty((2, 0, self.size))
        self._variables: Index | None = None
        self._shifts = np.empty((0, self.classes), np.intp)
        if self.classes > 1 and problem.loss.defines("coupling") and problem.blocks is not None:
            free = np.flatnonzero(problem.blocks.free().reshape(self.classes, -1).all(axis=0))
            self._shifts = free[:, None] + self.width * np.arange(self.classes)

    def units(self, index: Index) -> Units:
        """The units of the entries `index` of `x.ravel()`."""
        columns = index % self.width if self.classes > 1 else index
        scales, sizes = self.problem.scales[columns], self.problem.sizes[columns]
        if len(shifts := self._shifts):
            places = np.searchsorted(index, shifts)
            shifts = places[(index[places] == shifts).all(axis=1)]
        return Units(scales, sizes, sizes * (columns < self.width - 1), 1 / scales**2, shifts)

    def entries(self, index: Index) -> Entries:
        """Those entries, with X's columns as their slots."""
        if self.classes == 1:
            return Entries(np.array([0, len(index)]), index)
        starts = np.searchsorted(index, np.arange(self.classes + 1) * self.width)
        return Entries(starts, index % self.width)

    def costs(self, index: Index) -> Costs:
        """What those entries cost."""
        if self.storage is not None:
            costs = self.storage.costs(self.entries(index))
            joint = self.problem.loss.joint
            return joint_costs(costs, self.formulas.n, len(index)) if joint else costs
        summary = self.problem.summary
        products = 0.3 * summary.size * self.classes + 1e7 * (not self.problem.rows.on_host)
        return Costs(products, 0.03 * summary.count * len(index) ** 2)

    def evaluation(self, costs: Costs) -> float:
        """The nanoseconds of an evaluation on entries that have these costs."""
        return costs.products + SCORE * self.problem.summary.count * self.classes

    def exact_pays(self, costs: Costs, m: int) -> bool:
        """Whether the loss is quadratic, and its whole Hessian worth the evaluations it spares."""
        spared = min(SPARED + SPARED_ROWS * m / self.problem.summary.count, MOST_SPARED)
        most = ((spared if self.storage else 2) + self.solves) * self.evaluation(costs)
        return self.problem.loss.quadratic and costs.gram < most

    def needs_exact_steps(self, m: int) -> bool:
        """Whether a cold fit on `m` entries may put its support vectors almost on the margin.

        Then a small error in a step takes the wrong rows across, and the search stops at each.
        """
        if not (self.problem.loss.has_margin and self.solves == 1):
            return False
        if not self.weighed:
            return self.problem.summary.count < SEPARABLE * m
        count, depth = self.formulas.curved_rows()
        return count < SEPARABLE * m or depth < SHALLOW

    def free_shifts(self, index: Index) -> levelling.Shifts:
        """The sets of those entries that can move together for nothing."""
        if self._variables is None:
            self._variables = levelling.one_hot_variables(self.problem)
        return levelling.free_shifts(self.problem, self._variables, index)

    def takes_all(self) -> bool:
        """Whether the problem is so small that choosing among its entries would not pay."""
        summary = self.problem.summary
        small = summary.size * self.classes <= 4e5 and self.size < summary.count
        few = self.size <= (128 if small else 32)
        return few or self.sampled_share() < 1 or self.one_hessian_serves

    def screens(self, x: Floats) -> bool:
        """Whether one kernel should choose the working sets, starting from `x`."""
        return (
            self.may_screen
            and not self.setbacks.screened
            and 2 * int(np.count_nonzero(x)) < MOST_SCREENED
        )

    def _suits_screening(self) -> bool:
        problem, summary, blocks = self.problem, self.problem.summary, self.problem.blocks
        small = summary.size * self.classes <= (SCREENED_PATH if self.solves > 1 else SCREENED_FIT)
        if not (small and self.storage and self.storage.gathers and summary.count < 2 * self.size):
            return False
        if not (blocks and problem.loss.convex and isinstance(self.formulas.loss, Compiled)):
            return False
        smooth = self.size - int(np.count_nonzero(blocks.table[L1]))
        return (
            not len(blocks.members)
            and smooth <= FEWEST
            and (self.classes == 1 or smooth == self.classes)
        )

    def sampled_share(self) -> float:
        """The share of the rows on a device or a cluster that gives a Hessian of all the entries.

        It is 1 unless X is tall and dense. A pass costs the same there whatever the working set.
        """
        problem, summary = self.problem, self.problem.summary
        if self.storage is not None or summary.classes or not problem.loss.rowwise:
            return 1.0
        share = SAMPLED_ROWS * self.size / summary.count
        dense = summary.size == summary.count * problem.n_features
        return share if dense and 32 < self.size <= MOST_SAMPLED and share < TALL else 1.0

    def nearly_all(self, chosen: WorkingSet) -> bool:
        """Whether the other entries might as well join these."""
        growing = not chosen.complete and self.size < self.problem.summary.count
        share = 0.5 if self.size <= 512 or growing else 0.9
        return self.storage is not None and len(chosen.members) > share * self.size

    def memory(self, count: int) -> Floats:
        """Two arrays with a row like `x.ravel()` for each of a run's alphas.

        The next run overwrites them: fresh pages cost more than the products that fill them.
        """
        if count > self._memory.shape[1]:
            rows = count if count == 1 else max(count, LONGEST_RUN)
            self._memory = np.empty((2, rows, self.size))
        return self._memory[:, :count]
