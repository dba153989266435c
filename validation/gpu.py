"""proxfit on a CUDA card, against the card's bandwidth, plain PyTorch, the CPUs and cuML.

    python -m validation.gpu
    python -m validation.gpu --counts
    python -m validation.gpu --device cpu --rows 20000 --columns 64 --sparse-rows 2000

The first form needs about 20 GB on the card and on the host. The second needs no card, and counts
what one would be asked to do. The third only exercises the script.
"""

import argparse
import math
import os
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from scipy.special import expit

import proxfit as pf
from proxfit._utils.tables import TextTable
from proxfit.arrays import to_host
from proxfit.backends import host_matrix
from proxfit.backends.catalogue import BACKENDS
from proxfit.penalties import ElasticNet
from validation import workloads

TOL, L1_RATIO = 1e-6, 0.5
#: The most launches and times X's bytes for an evaluation, and transfers for a Newton iteration.
MOST_LAUNCHES, MOST_BYTES, MOST_TRANSFERS = 20, 1.2, 4


def clock() -> float:
    """The time, once the card has finished its work."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(function: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The least time of several calls, after one that warms up, and the result."""
    result, times = function(), []
    for _ in range(repeats):
        began, result = clock(), function()
        times.append(clock() - began)
    return min(times), result


def dense_data(n: int, p: int, device: str) -> Any:
    """float32 Gaussian columns whose correlation is 0.9 ** distance."""
    generator, index = torch.Generator(device).manual_seed(0), torch.arange(p, device=device)
    root = torch.linalg.cholesky(0.9 ** (index[:, None] - index).abs().float())
    X = torch.empty(n, p, device=device)
    for part in X.split(2**16):
        part.copy_(torch.randn(part.shape, generator=generator, device=device) @ root.T)
    return X


def logistic_task(X: Any, support: int) -> tuple[Any, float]:
    """Labels from a sparse model, and a hundredth of the alpha that zeroes every coefficient."""
    rng, (n, p) = np.random.default_rng(0), X.shape
    w = np.zeros(p, np.float32)
    w[rng.choice(min(p, 20_000), support, replace=False)] = rng.standard_normal(support)
    z = to_host(X @ torch.tensor(w, device=X.device))
    y = rng.random(n) < expit(3 * (z - z.mean()) / z.std() + 0.5)
    y = torch.tensor(y, dtype=torch.float32, device=X.device)
    return y, float((transpose(X) @ (y - y.mean())).abs().max()) / n / L1_RATIO / 100


def transpose(X: Any) -> Any:
    """The transpose in the layout that multiplies fastest."""
    return X.T if X.layout == torch.strided else X.t().to_sparse_csr()


def fista(X: Any, y: Any, alpha: float, good: Callable[..., bool], most: int) -> tuple[float, int]:
    """Seconds and iterations until restarted FISTA in float32 is `good`. Asking is not timed."""
    began, XT, n = clock(), transpose(X), len(y)

    def scores(v: Any) -> Any:
        return X @ v[:-1] + v[-1]

    def transposed(r: Any) -> Any:
        return torch.cat([XT @ r, r.sum()[None]]) / n

    v = torch.ones(X.shape[1] + 1, device=X.device)
    for _ in range(10):
        v = transposed(scores(v / v.norm()))
    step, penalised = 4 / (1.05 * float(v.norm())), torch.ones_like(v)
    penalised[-1] = 0
    l1, l2 = (step * alpha * share * penalised for share in (L1_RATIO, 1 - L1_RATIO))
    x = ahead = torch.zeros_like(v)
    t, spent = 1.0, 0.0
    for iteration in range(1, most + 1):
        u = ahead - step * transposed(torch.sigmoid(scores(ahead)) - y)
        new = (u - u.clamp(-l1, l1)) / (1 + l2)
        last = 1.0 if (ahead - new) @ (new - x) > 0 else t
        t = (1 + math.sqrt(1 + 4 * last * last)) / 2
        ahead, x = new + (last - 1) / t * (new - x), new
        if iteration % 5 == 0:
            spent += clock() - began
            if good(x[:-1], x[-1]):
                return spent, iteration
            began = clock()
    return math.inf, most


def peer(
    make: Callable[..., Any], X: Any, y: Any, alpha: float, good: Callable[..., bool]
) -> float:
    """Seconds that a `LogisticRegression` takes at the loosest tolerance that is `good`."""
    for tol in 10.0 ** -np.arange(3, 9):
        model = make(C=1 / (alpha * len(y)), l1_ratio=L1_RATIO, tol=tol, max_iter=10_000)
        seconds, _ = timed(lambda model=model: model.fit(X, y), 1)
        if good(model.coef_, model.intercept_):
            return seconds
    return math.inf


def race(X: Any, y: Any, alpha: float, most: int) -> dict[str, float]:
    """Each contender's seconds to an objective within `TOL` of the optimum."""
    penalty = ElasticNet(alpha, L1_RATIO)

    def fit(X: Any, y: Any) -> float:
        seconds, result = timed(lambda: pf.solve(pf.Problem(X, y, "logistic", penalty), tol=TOL), 2)
        return seconds if result.converged and good(result.coef, result.intercept) else math.inf

    problem = pf.Problem(X, y, "logistic", penalty)
    best = pf.solve(problem, tol=1e-9).objective

    def good(coef: Any, intercept: Any) -> bool:
        return problem.objective(coef, intercept) <= best * (1 + TOL)

    host = host_matrix(X), to_host(y)
    times = {"proxfit": fit(X, y), "proxfit on the CPUs": fit(*host)}
    times["FISTA"], iterations = fista(X, y, alpha, good, most)
    cupy = BACKENDS["cupy" if X.layout == torch.strided else "cupy-csr"]
    if X.is_cuda and cupy.missing() is None:
        moved = cupy.matrix(host[0].astype(np.float32, copy=False)), cupy.vector(host[1])
        times["proxfit on CuPy"] = fit(*moved)
        if find_spec("cuml"):
            from cuml.linear_model import LogisticRegression

            times["cuML"] = peer(
                lambda **options: LogisticRegression(penalty="elasticnet", **options),
                *moved, alpha, good,
            )  # fmt: skip
    for name, seconds in times.items():
        ratio = f"{seconds:.3g} s, {seconds / times['proxfit']:.3g} times proxfit's"
        print(f"  {name}: {ratio if seconds < math.inf else 'did not reach the accuracy'}")
    print(f"  (FISTA ran {iterations} iterations{'' if 'cuML' in times else '; cuML was not run'})")
    return times


def bandwidth(X: Any, y: Any) -> tuple[float, float]:
    """Seconds for one read of X at the speed of a copy, and for one gradient."""
    target = torch.empty_like(X)
    read = timed(lambda: target.copy_(X))[0] / 2  # a copy reads and writes
    print(f"  copy bandwidth: {X.nbytes / read / 1e9:.0f} GB/s")
    problem, coef = pf.Problem(X, y, "logistic"), np.full(X.shape[1], 0.01)
    gradient, _ = timed(lambda: problem.gradient(coef, 0.0))
    print(f"  gradient: {read / gradient:.1%} of that")
    return read, gradient


def counts(columns: int, rows: int = 16_384) -> bool:
    """Print the counts for the dense problem, on fewer rows. Returns whether they are on target."""
    from proxfit.backends.triton_kernel import WARP_VALUES
    from validation.gpu_counts import as_on_a_card, counting

    evaluations, solves, large = [], [], 2**20

    def counted(n: int, p: int, work: Callable[..., Any], tile: int = large, **options: Any) -> Any:
        """X's shape, the `Counts` of `work(problem)`, and its launches, bytes and transfers."""
        X, classes = dense_data(n, p, "cpu"), options.pop("classes", 0)
        y, alpha = logistic_task(X, max(p // 10, 1))
        y, loss = (np.arange(n) % classes, "multinomial") if classes else (y, "logistic")
        with as_on_a_card(tile):
            problem = pf.Problem(X, y, loss, ElasticNet(alpha, L1_RATIO), **options)
            work(problem)  # the kernel checks itself at first use
            with counting() as found:
                work(problem)
        figures = np.array([found.launches, found.bytes / X.nbytes, found.transfers])
        return f"{n:,} x {p}", found, figures

    def evaluation(name: str, n: int, **options: Any) -> Any:
        shape, _, figures = counted(n, columns, lambda on: on.at(on.start() + 0.01), **options)
        evaluations.append([name, shape, *(f"{each:.3g}" for each in figures)])
        return figures

    def solve(name: str, n: int, p: int) -> int:
        shape, found, figures = counted(n, p, pf.solve)
        count, most = len(found.iterations), max(found.iterations)
        solves.append([name, shape, count, most, *(f"{each / count:.3g}" for each in figures)])
        return most

    fused = [
        evaluation("Logistic, in a card's tiles", 128, tile=WARP_VALUES),
        evaluation("Logistic", rows),
        evaluation("Logistic, on a fold", rows, sample_weight=np.arange(rows) % 4 > 0),
        evaluation("3 classes, in a card's tiles", 384, tile=WARP_VALUES, classes=3),
        evaluation("10 classes", rows, tile=large // 16, classes=10),
    ]
    evaluation("40 classes, by library calls", rows // 4, classes=40)
    transfers = solve("Tall", 2 * rows, columns // 4), solve("Working sets", rows // 2, columns)
    each = ["launches", "bytes over X's", "transfers"]
    print(TextTable(["An evaluation", "X", *each], evaluations, "lr").markdown())
    head = ["A logistic solve", "X", "iterations", "most transfers in one"]
    print(TextTable([*head, *(f"mean {name}" for name in each)], solves, "lr").markdown())
    launches, touched, _ = np.max(fused, axis=0)
    targets = [
        ("launches for an evaluation", launches, MOST_LAUNCHES),
        ("bytes for an evaluation, over X's", touched, MOST_BYTES),
        ("transfers for a Newton iteration", max(transfers), MOST_TRANSFERS),
    ]
    for name, value, most in targets:
        print(f"  {name}: {value:.3g} (target {most}: {'met' if value <= most else 'MISSED'})")
    return all(value <= most for _, value, most in targets)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--columns", type=int, default=512)
    parser.add_argument("--sparse-rows", type=int, default=1_000_000)
    parser.add_argument("--iterations", type=int, default=5000, help="the most that FISTA gets")
    parser.add_argument("--counts", action="store_true", help="count launches, without a card")
    options = parser.parse_args(arguments)
    if options.counts:
        os.environ["TRITON_INTERPRET"] = "1"
        return int(not counts(options.columns))
    on_card = options.device == "cuda"
    sparse = BACKENDS["torch-cuda-csr" if on_card else "torch-csr"]
    if reason := sparse.missing():
        print(f"Skipped: {reason}")
        return 0
    print(f"{torch.cuda.get_device_name() if on_card else 'CPU'}, PyTorch {torch.__version__}")

    print(f"Dense logistic, {options.rows:,} x {options.columns}, float32")
    X = dense_data(options.rows, options.columns, options.device)
    y, alpha = logistic_task(X, max(options.columns // 10, 1))
    read, gradient = bandwidth(X, y)
    times = race(X, y, alpha, options.iterations)

    n = options.sparse_rows
    print(f"Sparse logistic, {n:,} x {n // 2:,}, about 80 values a row, float32")
    X = workloads.text_like(np.random.default_rng(0), n, n // 2, 80)
    X = sparse.matrix(X.astype(np.float32))
    ours, also = (
        times["proxfit"],
        race(X, *logistic_task(X, min(n // 20, 2000)), options.iterations),
    )

    targets = [
        ("share of the copy bandwidth", read / gradient, 0.7, math.inf),
        ("reads that a fit takes as long as", ours / read, 0, 40),
        ("speed-up over FISTA", times["FISTA"] / ours, 5, math.inf),
        ("speed-up over the CPUs", times["proxfit on the CPUs"] / ours, 20, math.inf),
    ]
    met = [low <= value <= high for _, value, low, high in targets]
    print("Dense targets" if on_card else "Dense ratios (the targets are for a card)")
    for (name, value, low, high), ok in zip(targets, met, strict=True):
        verdict = f" (target {low or high}: {'met' if ok else 'MISSED'})" * on_card
        print(f"  {name}: {value:.3g}{verdict}")
    return int(max(ours, also["proxfit"]) == math.inf or (on_card and not all(met)))


if __name__ == "__main__":
    sys.exit(main())
