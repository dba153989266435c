"""The model that several responses share, against dense algebra and CVXPY."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import proxfit as pf
from proxfit.solvers.newton import faces, models, plans, response_faces

K, P = 3, 45
PAIRS = np.arange(P) // 2
PENALTIES = {
    "lone": pf.ElasticNet(0.01, 0.9),
    "across": pf.GroupElasticNet(0.01, 1, across_outputs=True),
    "pairs": pf.GroupElasticNet(0.01, 0.9, PAIRS),
    "pairs across, with a lasso": pf.GroupElasticNet(0.01, 1, PAIRS, tau=0.3, across_outputs=True),
}


@numba.njit
def solve(memory, penalty, face):
    """Only kernels may call this method."""
    memory.solve(penalty, face)


@pytest.mark.parametrize("name", PENALTIES)
@given(seed=st.integers(0, 999))
def test_a_step_solves_the_whole_system(name, seed):
    rng, size = np.random.default_rng(seed), K * (P + 1)
    A = rng.standard_normal((60, P + 1))
    blocks = pf.Problem(A[:, :P], A[:, :K], "squared", PENALTIES[name]).blocks
    x = rng.standard_normal((K, P + 1)) * (rng.random(P + 1) < 0.7)
    x *= rng.random(x.shape) < rng.choice([0.8, 1])
    mask, work = face = faces.new_face(size)
    blocks.derivatives(100.0, x.ravel(), mask, work)
    work[faces.RHS] = rng.standard_normal(size) * mask
    places, starts = np.arange(size) % (P + 1), np.arange(K + 1) * (P + 1)
    memory = response_faces.new_response_faces(A.T @ A, places, starts, len(blocks.starts) - 1)
    solve(memory, blocks, face)
    matrix = np.kron(np.eye(K), A.T @ A)[np.ix_(mask, mask)]
    blocks.add_hessian(work, mask, matrix)
    assert_allclose(matrix @ work[faces.MOVE, mask], work[faces.RHS, mask], atol=1e-6)
    assert not work[faces.MOVE, ~mask].any()


@pytest.mark.parametrize("room", [2048, 5])
@pytest.mark.parametrize("name", PENALTIES)
def test_close_columns_need_no_other_model(name, room, monkeypatch):
    rng, build, built = np.random.default_rng(0), models.build, set()
    X = 3 * rng.standard_normal((70, 1)) + rng.standard_normal((70, P))
    y = X @ rng.standard_normal((P, K)) + rng.standard_normal((70, K))

    def listed(space, plan, sub, penalty, index, scales):
        built.update([plan.model] * (len(index) > plans.ALWAYS_GRAM))
        return build(space, plan, sub, penalty, index, scales)

    monkeypatch.setattr(models, "build", listed)
    monkeypatch.setattr(response_faces, "LARGEST_GRAM", room)
    problem = pf.Problem(X, y, "squared", PENALTIES[name])
    result = pf.solve(problem, tol=1e-9)
    assert result.status == "certified" and built == {"shared"}
    assert result.objective == pytest.approx(pf.solve(problem, "cvxpy").objective, 1e-6)
