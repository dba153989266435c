"""The fused kernel against NumPy: on a card, or in Triton's interpreter (see `test_devices`)."""

import os
import pickle

import numpy as np
import pytest

import proxfit as pf
from proxfit.arrays import namespace, to_host
from proxfit.backends import as_design, sweeps
from proxfit.backends.catalogue import BACKENDS
from proxfit.losses import LOSSES, Loss, as_loss
from proxfit.losses.one_vs_rest import OneHotSquared, OneHotSquaredHinge
from proxfit.problem import reductions
from proxfit.problem.point import Sums
from tests.backends.helpers import make

torch = pytest.importorskip("torch")
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
if not (INTERPRETED or torch.cuda.is_available()):
    pytest.skip("needs a CUDA device, or TRITON_INTERPRET=1", allow_module_level=True)
from proxfit.backends import triton_kernel  # noqa: E402

DEVICE = "cpu" if INTERPRETED else "cuda"
ONE_SCORE = [n for n in LOSSES if as_loss(n).rowwise and not as_loss(n).multiclass]
#: The sums of a launch that evaluates a loss.
EVALUATION = len(Sums._fields)


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    """The number of sums of each launch. A failed self-check is an error here, as a warning."""
    found, launch = [], triton_kernel.launch
    monkeypatch.setattr(sweeps, "_verdicts", {})
    monkeypatch.setattr(
        triton_kernel, "launch", lambda t, *rest: found.append(t.sums) or launch(t, *rest)
    )
    return found


def on(X):
    return torch.tensor(X, device=DEVICE)


def assert_products(X, launches, rows=None, classes=3):
    rng, exact = np.random.default_rng(0), X.double().cpu().numpy()
    centre = rng.standard_normal(X.shape[1])
    design, exact = as_design(X).centred(centre, centre > 0), exact - centre
    if rows is not None:
        design, exact = design.take_rows(rows), exact[rows]
    w, (d, r) = rng.standard_normal(exact.shape[1]), rng.standard_normal((2, len(exact)))
    ours = design.matvec(w), *design.moments_and_rmatvec(on(d), on(r))
    for actual, expected in zip(ours, (exact @ w, d @ exact, d @ exact**2, r @ exact), strict=True):
        np.testing.assert_allclose(
            to_host(actual), expected, atol=1e-13 * abs(expected).max(), rtol=0
        )
    assert len(launches) == 4  # two checks, and the two passes
    W, R = (
        rng.standard_normal((classes, exact.shape[1])),
        rng.standard_normal((len(exact), classes)),
    )
    for actual, expected in (design.matvec(W), exact @ W.T), (design.rmatvec(on(R)), R.T @ exact):
        np.testing.assert_allclose(
            to_host(actual), expected, atol=1e-13 * abs(expected).max(), rtol=0
        )
    assert len(launches) == (8 if sweeps.takes(X, (classes,)) else 4)


@pytest.mark.parametrize("shape", [(1, 1), (2, 17), (129, 16), (523, 5), (9, 513), (3, 4096)])
def test_ragged_shapes(shape, launches, monkeypatch):
    monkeypatch.setattr(triton_kernel, "MOST_PROGRAMS", 3)
    assert_products(on(np.random.default_rng(1).standard_normal(shape)), launches)


@pytest.mark.parametrize(("p", "classes"), [(3, 2), (130, 32), (512, 9), (600, 2)])
def test_numbers_of_scores(p, classes, launches):
    assert_products(on(np.random.default_rng(1).standard_normal((35, p))), launches, None, classes)
    assert (len(launches) == 8) == (p != 600)


@pytest.mark.parametrize(
    "name", ["float16", "bfloat16", "float32", "int8", "int16", "int32", "int64", "uint8", "bool"]
)
def test_each_type_is_read_exactly(name, launches):
    X = make()[0] * 10
    assert_products(on(abs(X) if name == "uint8" else X).to(getattr(torch, name)), launches)


@pytest.mark.parametrize(
    "view",
    [lambda X: X.T.contiguous().T, lambda X: X[3::2, 1::2], lambda X: X[:, :1].expand(-1, 4)],
    ids=["by column", "sliced", "broadcast"],
)
def test_strides(view, launches):
    assert_products(view(on(make(n=200)[0])), launches)


def test_offsets_beyond_32_bits(launches):
    memory = torch.empty(2**31 + 8, dtype=torch.int8, device=DEVICE)  # its pages are never touched
    X = memory.as_strided((3, 4), (2**30, 1)).copy_(torch.arange(12).view(3, 4))
    for view in X, X.T:
        launches.clear()
        assert_products(view, launches)


def test_rows_that_are_left_out_are_never_read(launches):
    X = make(n=300)[0]
    X[::3] = np.nan
    assert_products(on(X), launches, np.flatnonzero(np.arange(300) % 3)[::-1].copy())


def pair(loss, penalty=None):
    X, y, weight, offset = make("logistic" if as_loss(loss).classifies else "poisson")
    y = y if as_loss(loss).classifies else y + 0.5
    X = (X + [1e4, 0, 0, 0, 0, 0]).astype(np.float32)
    return (pf.Problem(A, y, loss, penalty, weight, offset) for A in (on(X), X))


def assert_same_evaluation(problem, twin, scale=0.3):
    x = scale * np.cos(np.arange(problem.start().size)).reshape(problem.start().shape)
    ours, theirs = problem.at(x), twin.at(x)
    np.testing.assert_allclose(ours.gradient, theirs.gradient, rtol=1e-10)
    np.testing.assert_allclose(ours.sums, theirs.sums, rtol=1e-10)


@pytest.mark.parametrize("loss", [*ONE_SCORE, pf.losses.Huber(0.1 + 1e-9)], ids=str)
def test_every_loss_of_one_score_is_fused(loss, launches):
    problem, twin = pair(loss)
    assert_same_evaluation(problem, twin)
    assert_same_evaluation(problem, twin, 5.0)
    assert launches[-3:] == [EVALUATION] * 3


@pytest.mark.parametrize("loss", ["multinomial", "squared", OneHotSquared(), OneHotSquaredHinge()])
def test_every_loss_of_several_scores_is_fused(loss, launches):
    X, y, weight, offset = make("multinomial")
    X, y = (X + [1e4, 0, 0, 0, 0, 0]).astype(np.float32), X[:, 1:4] ** 2 if loss == "squared" else y
    library = BACKENDS["array-api-strict"].matrix(X)
    problem, twin = (pf.Problem(A, y, loss, None, weight, offset) for A in (on(X), library))
    for scale in (0.3, 50.0):
        assert_same_evaluation(problem, twin, scale)
    assert launches[-3:] == [EVALUATION] * 3
    x, move = np.sin(np.arange(42.0)).reshape(2, 3, 7)
    if loss == "multinomial":
        np.testing.assert_allclose(problem.at(x).overlap, twin.at(x).overlap, rtol=1e-10)
    ours, theirs = (each.sum(reductions.hessian_times, x, 0.1, move) for each in (problem, twin))
    np.testing.assert_allclose(problem.join(*ours), twin.join(*theirs), rtol=1e-9)
    assert launches[-1] == 0


class LogCosh(Loss):
    def value(self, z, y):
        return namespace(z).logaddexp(z - y, y - z)

    def gradient(self, z, y):
        return 1 - 2 / (1 + namespace(z).exp(2 * (z - y)))


class Untraced(LogCosh):
    def gradient(self, z, y):
        return namespace(z).tanh(z - y)


@pytest.mark.parametrize("loss", [LogCosh(), Untraced()], ids=str)
def test_a_users_loss_is_fused_if_it_can_be(loss, launches):
    assert_same_evaluation(*pair(loss))
    assert (EVALUATION in launches) == (type(loss) is LogCosh)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_overflow_shows():
    problem, _ = pair("poisson")
    assert not np.isfinite(problem.at(np.full(7, 500.0)).loss)
    X, y, *_ = make(n=200)
    X[150, 2] = np.nan
    with pytest.raises(ValueError, match="X contains NaN .* in column 2"):
        pf.Problem(on(X), y)


@pytest.mark.parametrize("solver", ["auto", "prox_grad"])
def test_a_fit_is_certified(solver, launches):
    problem, twin = pair("logistic", pf.ElasticNet(0.05, 0.5, factor=[1, 0, 1, 1, 1, 1]))
    result = pf.solve(pickle.loads(pickle.dumps(problem)), solver)
    assert result.status == "certified" and EVALUATION in launches
    assert result.objective == pytest.approx(twin.objective(result.coef, result.intercept), 1e-11)
    assert result.objective - pf.solve(twin, tol=1e-12).objective <= result.gap


def test_a_fit_of_several_classes_is_certified(launches):
    X, y, weight, offset = make("multinomial")
    penalty = pf.ElasticNet(0.05)
    problem, twin = (pf.Problem(A, y, "multinomial", penalty, weight, offset) for A in (on(X), X))
    result = pf.solve(problem)
    assert result.status == "certified" and EVALUATION in launches
    assert result.objective == pytest.approx(twin.objective(result.coef, result.intercept), 1e-11)
    assert result.objective - pf.solve(twin, tol=1e-12).objective <= result.gap


@pytest.mark.parametrize("fault", ["scores", "sums", "error"])
def test_a_kernel_that_fails_its_check_gives_no_wrong_answer(fault, monkeypatch):
    launch = triton_kernel.launch

    def faulty(*arguments):
        if fault == "error":
            raise RuntimeError("no C compiler")
        z, sums = launch(*arguments)  # the errors are those of a step in float32
        if fault == "sums":
            return z, [part.float().double() for part in sums]
        return z if z is None else z.float().double(), sums

    monkeypatch.setattr(triton_kernel, "launch", faulty)
    with pytest.warns(RuntimeWarning, match="fused kernel is not used"):
        assert_same_evaluation(*pair("logistic"))


if INTERPRETED:

    def test_the_counts_are_on_target(capsys):
        from validation import gpu

        assert gpu.counts(512, 4096), capsys.readouterr().out

    def test_the_counts_miss_without_the_kernel(monkeypatch, capsys):
        from validation import gpu

        monkeypatch.setattr(sweeps, "WIDEST", 0)
        assert not gpu.counts(32, 512)
        assert capsys.readouterr().out.count("MISSED") >= 2

    def test_the_counts_see_a_needless_transfer(monkeypatch):
        from validation.gpu_counts import counting

        problem, _ = pair("logistic", pf.ElasticNet(0.05))
        gram = reductions.gram

        def waiting(block, *arguments):
            return float(block.weight.sum()) and gram(block, *arguments)

        pf.solve(problem)
        with counting() as plain:
            pf.solve(problem)
        monkeypatch.setattr(reductions, "gram", waiting)
        with counting() as slow:
            pf.solve(problem)
        assert slow.iterations[0] == plain.iterations[0] + 1
