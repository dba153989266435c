"""The Cox loss and its certificate, against the definition and CVXPY."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import proxfit as pf
from proxfit.harness.catalogue import PROBLEMS
from proxfit.losses import Cox
from proxfit.losses.interval_sums import Builder
from proxfit.studies.optimum import arguments_of
from validation import naive
from validation.draws import draw_survival


def drawn(seed, n=70):
    rng = np.random.default_rng(seed)
    z = rng.standard_normal(n)
    return *draw_survival(rng, z, late=seed % 2), z, rng.uniform(0.1, 9, n), rng


@given(st.integers(0, 10**6), st.sampled_from([1, 30, 1e4]))
def test_the_value_is_the_definition_however_far_apart_the_scores(seed, scale):
    loss, y, z, weight, _ = drawn(seed)
    sets, (value, least) = loss.prepare(y, weight), naive.event_losses(loss, scale * z, y, weight)
    rounding = 1e-13 * scale * weight.sum()
    assert weight @ loss.value(scale * z, sets) == pytest.approx(value.sum(), abs=rounding)
    assert weight @ loss.least(sets) == pytest.approx(least.sum())


@given(st.integers(0, 10**6))
def test_the_gradient_and_the_hessian_match_finite_differences(seed):
    loss, y, z, weight, rng = drawn(seed)
    sets, moves = loss.prepare(y, weight), rng.standard_normal((70, 19))
    here, (up, down) = (
        loss.expand(z, sets),
        (loss.expand(z + h * moves[:, -1], sets) for h in (1e-5, -1e-5)),
    )
    slope = weight @ (up.value - down.value) / 2e-5
    assert weight @ (here.gradient * moves[:, -1]) == pytest.approx(slope, abs=1e-6)
    product = here.curvature * moves[:, -1] - here.coupled(moves)[:, -1]
    assert_allclose(here.room, here.curvature - here.coupled(np.eye(70)).diagonal(), atol=1e-13)
    assert_allclose(product, (up.gradient - down.gradient) / 2e-5, atol=1e-7)


def covered(size, rng):
    first, last = np.sort(rng.integers(0, size, (2, size)), axis=0)
    builder = Builder(size)
    builder.cover(np.arange(size), first, last, targets := builder.new(size))
    return builder.network(), first, last, targets


def test_late_entry_loses_no_digits_and_takes_edges_in_proportion_to_the_rows():
    rng = np.random.default_rng(0)
    (network, first, last, targets), z = covered(700, rng), 50 * rng.standard_normal(700)
    top, sums = network.sums(z, np.ones(700))
    inside = (first <= np.arange(700)[:, None]) & (np.arange(700)[:, None] <= last)
    assert_allclose((np.exp(top) * sums)[targets], inside @ np.exp(z), rtol=1e-12)
    assert len(covered(200_000, rng)[0].tails) < 30 * 200_000


@pytest.mark.parametrize("name", ["cox", "cox_start_stop_strata"])
def test_the_gap_covers_the_distance_to_cvxpys_optimum_and_is_tight_near_it(name):
    problem, rng = PROBLEMS[name](np.random.default_rng(0), 6), np.random.default_rng(1)
    theirs, best = pf.solve(problem, "cvxpy"), pf.solve(problem, tol=1e-12)
    assert best.certified and best.objective == pytest.approx(theirs.objective, rel=1e-8)
    for size in 10.0 ** np.arange(-5, 2):
        check = pf.certify(problem, best.coef * (1 + size * rng.standard_normal(6)))
        excess = check.objective - best.objective
        assert excess <= check.gap < (20 * excess + 1e-10 if size < 1e-2 else np.inf)


@pytest.mark.parametrize("l1_ratio", [0, 0.02, 1])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_a_wide_path_with_free_columns_and_large_means_is_certified(l1_ratio, store):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 400)) * (rng.random((50, 400)) < 0.3)
    y = np.column_stack([rng.exponential(np.exp(-X[:, :4].sum(axis=1))), rng.random(50) < 0.8])
    settings = {"alphas": 10, "penalty_factor": np.arange(400) > 1, "standardize": True}
    near = pf.path(X, y, "cox", l1_ratio, **settings)
    far = pf.path(store(X + 1e6 * (np.arange(400) < 3)), y, "cox", l1_ratio, **settings)
    assert near.converged.all() and far.converged.all() and not far.intercepts.any()
    assert_allclose(far.objectives, near.objectives, rtol=2e-6)


def test_a_hessian_that_is_taken_in_strips_is_the_same(monkeypatch):
    problem = PROBLEMS["cox"](np.random.default_rng(0), 6)
    gram = pf.problem.reductions.gram, problem.start(), np.arange(6), None
    whole = problem.sum(*gram)
    monkeypatch.setattr("proxfit.problem.reductions.JOINT_VALUES", 200)
    assert_allclose(problem.sum(*gram), whole, atol=1e-14)


def test_a_subclass_cannot_change_the_value_alone():
    class Doubled(Cox):
        def value(self, z, y):
            return 2 * super().value(z, y)

    with pytest.raises(ValueError, match="expand_on_host"):
        pf.solve(pf.Problem(np.eye(2), [[1, 1], [2, 0]], Doubled(), pf.ElasticNet()))


@pytest.mark.parametrize("name", ["cox", "cox_start_stop_strata"])
def test_the_method_takes_the_same_steps_in_a_kernel_as_from_python(name):
    class FromPython(Cox):
        def expand_on_host(self, z, y):
            seen.append(z)
            return super().expand_on_host(z, y)

    problem, seen = PROBLEMS[name](np.random.default_rng(0), 6), []
    arguments = arguments_of(problem, private=True) | {"loss": FromPython(**vars(problem.loss))}
    ours, theirs = (pf.solve(each, tol=1e-10) for each in (problem, pf.Problem(**arguments)))
    assert ours.certified and ours.n_iter == theirs.n_iter < len(seen)
    assert_allclose(ours.history.objective, theirs.history.objective, rtol=1e-12)
