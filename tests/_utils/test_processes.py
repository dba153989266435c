"""Fits among threads, processes and signals."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import proxfit as pf
from proxfit._utils.threads import threads
from tests.problems import make

CASE = make("logistic", n=40_000, p=10)  # enough rows for several blocks
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")


def fit(_=None):
    return pf.solve(pf.Problem(**CASE)).objective


def blas_threads():
    return [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]


def python(code, **settings):
    return subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True, **settings
    ).stdout


def test_threads_can_share_a_problem_and_leave_blas_as_it_was():
    problem = pf.Problem(**CASE)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        results = list(pool.map(lambda _: pf.solve(problem), range(8)))
        assert blas_threads() == before and 2 in before
    assert {result.objective for result in results} == {results[0].objective}
    assert results[0].objective == pytest.approx(fit(), rel=1e-12)


TWO_THREADS = {"env": os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}}
PREAMBLE = """
import threading, numpy as np, proxfit as pf
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
X = np.random.default_rng(0).normal(size=(80_000, 30))
def fit(alpha=0.01):
    return pf.ElasticNetClassifier(alpha).fit(X, X[:, 0] > 0).result_.status
def blas():
    return [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]
"""


def test_fits_on_threads_leave_blas_to_the_caller():
    # In a new process, because here some earlier test's thread owns OpenBLAS's limit.
    code = """
pf.ElasticNetClassifier
before = blas()
def limited():
    with threadpool_limits(1, "blas"):
        return set(blas())
with ThreadPoolExecutor(4) as pool:
    list(pool.map(fit, np.geomspace(1e-3, 0.1, 8)))
    print(blas() == before, limited())
    fit()
    print(pool.submit(limited).result(), blas() == before)
"""
    assert python(PREAMBLE + code, **TWO_THREADS).split() == ["True", "{1}", "{1}", "True"]


@pytest.mark.parametrize("first", ["fit()", ""], ids=["a later fit", "the first fit"])
def test_a_fit_on_a_thread_that_outlives_the_main_one(first):
    code = f"""
{first}
def late():
    threading.main_thread().join()
    chosen = pf.ElasticNetRegressorCV(3, n_jobs=2).fit(X[:99], X[:99, 0])
    print(fit(), chosen.result_.status)
threading.Thread(target=late).start()
"""
    program = PREAMBLE.replace("from concurrent.futures import ThreadPoolExecutor", "") + code
    assert python(program, **TWO_THREADS).split() == ["certified"] * 2


@pytest.mark.parametrize("limit", [1, 2])
def test_the_pool_honours_threadpoolctl(limit):
    with threadpool_limits(limit, "blas"):
        runs = threads.map(lambda run: set(blas_threads()), range(8))
    assert len(runs) == limit and runs[0] == {1}


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y, penalty: pf.solve(pf.Problem(X, y, "logistic", penalty)),
        lambda X, y, penalty: pf.path(X, y, "logistic", penalty=penalty, alphas=3),
        lambda X, y, penalty: pf.ElasticNetClassifier(penalty=penalty).fit(X, y),
        lambda X, y, penalty: pf.ElasticNetClassifierCV(3, penalty=penalty).fit(X, y),
    ],
)
def test_no_part_of_a_fit_wakes_the_threads_of_blas(call, monkeypatch):
    seen, value = set(), pf.ElasticNet.value
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers

    def watched(self, w):
        seen.update(library.num_threads for library in libraries)
        return value(self, w)

    monkeypatch.setattr(pf.ElasticNet, "value", watched)
    with threadpool_limits(2, "blas"):
        call(CASE["X"][:200], CASE["y"][:200], pf.ElasticNet(0.01))
    assert seen == {1}


def test_joblib_processes():
    assert Parallel(2)(delayed(fit)() for _ in range(2)) == pytest.approx([fit()] * 2, rel=1e-12)


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_a_fork():
    with threadpool_limits(2, "blas"):
        expected, (ours, theirs) = fit(), multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: theirs.send(fit()), daemon=True
        )
        child.start()
    assert ours.poll(120) and ours.recv() == expected


def test_memory_mapped_x(tmp_path):
    np.save(tmp_path / "X.npy", CASE["X"])
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    problem = pf.Problem(**{**CASE, "X": mapped})
    assert np.shares_memory(problem.rows.whole.design.X, mapped)
    assert pf.solve(problem).objective == fit()


@posix
def test_ctrl_c_ends_a_fit_and_restores_blas():
    def interrupt(*_):
        raise KeyboardInterrupt

    problem, before = pf.Problem(**{**CASE, "X": CASE["X"] + 1e4}), blas_threads()
    handler = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            pf.solve(problem, "ista", tol=0, max_iter=10**9)
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert blas_threads() == before


@posix
def test_ctrl_c_does_not_wait_for_clarabel():
    # The stand-in holds its thread as Clarabel does: deaf to signals, here until the process ends.
    code = """
import os, signal, threading, proxfit as pf
from cvxpy.reductions.solvers.solving_chain import SolvingChain

def endless(*args, **options):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait(60)
    os._exit(1)

SolvingChain.solve_via_data = endless
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    pf.solve(pf.Problem([[1.0], [2.0], [4.0]], [1, 3, 2]), "cvxpy")
except KeyboardInterrupt:
    print("stopped")
"""
    assert python(code).strip() == "stopped"


@posix
def test_an_installation_with_no_writable_folder(tmp_path):
    # Files where the cache folders would go: permissions alone do not stop root.
    package = tmp_path / "proxfit"
    shutil.copytree(Path(pf.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    value = "pf.Problem([[1.], [2.]], [1, 3]).objective([2], -1)"
    code = f"import proxfit as pf; print(pf.__file__, {value})"
    assert python(code, cwd=tmp_path, env=os.environ | homes).split() == [
        str(package / "__init__.py"),
        "0.0",
    ]


def test_heavy_libraries_load_only_when_used():
    code = (
        "import sys, proxfit as pf; pf.ElasticNetRegressor().fit([[1.], [2.]], [1, 3]);"
        "[getattr(pf, name) for name in set(pf.__all__) - {'validate', 'Report'}];"
        "print(*sys.modules)"
    )
    assert not {"cvxpy", "torch", "cupy", "dask", "matplotlib"} & set(python(code).split())
