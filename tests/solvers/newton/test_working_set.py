import numpy as np
import pytest
import scipy.sparse as sp

import proxfit as pf
from proxfit.solvers.newton import pieces, working_set
from proxfit.solvers.newton.engine import Engine
from tests.problems import make
from validation import workloads


@pytest.mark.parametrize("loss", ["squared_hinge", "logistic"])
def test_candidates_for_later_alphas_never_keep_a_violator_out(monkeypatch, loss):
    rng, advance, rounds = np.random.default_rng(0), Engine.advance, []
    X = workloads.text_like(rng, 600, 6000, 12)
    y = X @ rng.standard_normal(6000) > 0.3

    def counted(self, *arguments):
        rounds.append(self)
        assert len(rounds) < 60
        return advance(self, *arguments)

    monkeypatch.setattr(Engine, "advance", counted)
    path = pf.path(X, y, loss, 1.0, 10, alpha_min_ratio=0.01, standardize=True, tol=1e-3)
    assert path.converged.all()


def test_a_users_blocks_need_no_alpha_max_on_wide_data():
    class Positive(pf.penalties.Penalty):
        separable, inner = True, pf.ElasticNet(0.01, 1, lower=0)

        def value(self, w):
            return self.inner.value(w)

        def prox(self, w, step):
            return self.inner.prox(w, step)

        def block_terms(self):
            return self.inner.block_terms()

    own, known = (pf.Problem(**make(n=15, p=60, penalty=p)) for p in (Positive(), Positive.inner))
    result = pf.solve(own, "prox_newton")
    assert result.objective == pytest.approx(pf.solve(known, "cvxpy").objective, 1e-6)


def test_wider_sets_after_a_rewind_spare_alphas_that_are_solved_in_vain(monkeypatch):
    rng, advance, wasted = np.random.default_rng(0), Engine.advance, []
    X = sp.random_array((600, 640), density=0.03, rng=rng, format="csr")
    y = X @ rng.standard_normal(640) + rng.standard_cauchy(600)

    def counted(self, *arguments):
        solved = advance(self, *arguments)
        wasted[-1] += max(len(solved.found.xs) - solved.finished - 1, 0)
        return solved

    monkeypatch.setattr(Engine, "advance", counted)
    monkeypatch.setattr(pieces, "of", lambda _, alphas: [alphas])
    for widest in (working_set.WIDEST_MARGIN, working_set.MARGIN):
        monkeypatch.setattr(working_set, "WIDEST_MARGIN", widest)
        wasted.append(0)
        assert pf.path(X, y, pf.losses.Huber(0.1), 1.0, alpha_min_ratio=0.003).converged.all()
    assert wasted[0] < 0.8 * wasted[1], wasted
