"""The benchmark's entrants: proxfit as users call it, and peers in processes that can be stopped.

glmnet and adelie each run in a worker. It reads a line of tab-separated `key=value` settings,
loads the raw arrays in the folder that the line names, and prints "start". Then it fits, writes
a row of coefficients and the intercept for each alpha to the file "answer", and prints "done"
with the seconds by its own clock, or "error" with a message.
"""

import atexit
import multiprocessing
import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import proxfit as pf
from proxfit.studies.adapter import TOLERANCES, Adapter, Answers, Data, Setting
from proxfit.studies.adapters import ADAPTERS
from proxfit.studies.timing import timed

HERE = Path(__file__).parent


class Proxfit(Adapter):
    """The public estimators and `path` at their defaults, on X stored by rows as NumPy makes it."""

    package = "proxfit"
    takes = dict.fromkeys(["squared", "logistic"], ["sample_weight"])
    tolerances = (None,)

    def layouts(self) -> list[Setting]:
        return [{"order": "rows", "threads": None}]

    def fit(self, data: Data, tol: float | None, **method: Any) -> Answers:
        X, y, weight = data.X, data.y, data.sample_weight
        options = {"l1_ratio": data.l1_ratio, "fit_intercept": data.fit_intercept}
        if len(data.alphas) > 1:
            path = pf.path(X, y, data.loss, alphas=data.alphas, sample_weight=weight, **options)
            return path.coefs, path.intercepts
        kind = pf.ElasticNetRegressor if data.loss == "squared" else pf.ElasticNetClassifier
        model = kind(alpha=data.alphas[0], **options).fit(X, y, sample_weight=weight)
        return [model.coef_], [model.intercept_]


def forked(work: Callable[[Callable], Any], limit: float) -> Any:
    """`work(clock)` in a child, which is ended if a job given to `clock` runs past `limit`."""
    reader, writer = multiprocessing.Pipe(duplex=False)

    def clock(job: Callable) -> tuple[float, Any]:
        writer.send(("start", None))
        outcome = timed(job)
        writer.send(("stop", None))
        return outcome

    def child() -> None:
        try:
            writer.send(("done", work(clock)))
        except Exception as error:
            writer.send(("error", f"{type(error).__name__}: {error}"))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    writer.close()
    try:
        word = "stop"
        while word in ("start", "stop"):
            if word == "start" and not reader.poll(min(limit + 0.05, 1e6)):
                raise TimeoutError
            word, value = reader.recv()
    except EOFError:
        raise RuntimeError("its process crashed") from None
    finally:
        process.kill()
        process.join()
        reader.close()
    if word == "error":
        raise RuntimeError(value)
    return value


class Forked:
    """Runs each of an adapter's fits in a child process. The child inherits compiled code."""

    def warm_up(self, data: Data, setting: Setting) -> None:
        # On one thread: OpenMP hangs in the child of a process that has started its threads.
        super().warm_up(data, setting | {"threads": 1})

    def call(self, data: Data, tol: float | None, setting: Setting, limit: float) -> Any:
        def work(clock: Callable) -> tuple[float, Answers]:
            Adapter.warm_up(self, data, setting)
            seconds, answers = Adapter.call(self, data, tol, setting, limit, clock)
            if seconds < 0.1:  # a new process's page faults would show in so short a time
                seconds = min(seconds, Adapter.call(self, data, tol, setting, limit, clock)[0])
            return seconds, answers

        return forked(work, limit)


class Worker(Adapter):
    """A peer under another interpreter."""

    takes = dict.fromkeys(["squared", "logistic"], ["sample_weight"])
    tolerances = (*TOLERANCES[3:], 1e-16, 1e-18, 1e-20)
    #: The commands that start the worker and that print the peer's version.
    command: list[str]
    ask_version: list[str]

    def __init__(self) -> None:
        self._process: Any = None
        self._data: Data | None = None
        self._folder: Any = None
        atexit.register(self.close)

    def version(self) -> str | None:
        return _output(*self.ask_version)

    def strengths(self, data: Data, alphas: np.ndarray) -> tuple[np.ndarray, float]:
        """The peer's own alphas and L1 share for proxfit's."""
        return alphas, data.l1_ratio

    def fit(self, data: Data, tol: float | None, **method: Any) -> Answers:
        return self.call(data, tol, self.layouts()[0] | method, np.inf)[1]

    def warm_up(self, data: Data, setting: Setting) -> None:
        self.call(data.sample(), self.tolerances[0], setting, np.inf)

    def call(self, data: Data, tol: float | None, setting: Setting, limit: float) -> Any:
        if self._process is None:
            # adelie's own threads are set for each call; BLAS's would only compete with them.
            self._process = subprocess.Popen(
                self.command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )  # fmt: skip
            self.warm_up(data, setting)
        folder = self._write(data)
        # Both peers are built for paths, and may reach one alpha sooner by way of larger ones.
        steps = setting.get("lead_in")
        lead = np.geomspace(_top(data), data.alphas[0], steps, endpoint=False) if steps else []
        alphas, l1_ratio = self.strengths(data, np.append(lead, data.alphas))
        alphas.tofile(folder / "alphas")
        ask = {"folder": folder, "tol": tol, "loss": data.loss, "l1_ratio": l1_ratio, **setting}
        ask["fit_intercept"] = data.fit_intercept
        self._process.stdin.write(("\t".join(f"{k}={v}" for k, v in ask.items()) + "\n").encode())
        self._read(np.inf)
        word, _, rest = self._read(limit + 0.5).partition(" ")  # a restart would cost more
        if word != "done":
            raise RuntimeError(rest)
        rows = np.fromfile(folder / "answer").reshape(len(alphas), -1)[len(lead) :]
        return float(rest), (rows[:, :-1], rows[:, -1])

    def _read(self, limit: float) -> str:
        if not select.select([self._process.stdout], [], [], min(limit, 1e6))[0]:
            self._stop()
            raise TimeoutError
        if not (line := self._process.stdout.readline()):
            self._stop()
            raise RuntimeError("its process crashed")
        return line.decode().strip()

    def _write(self, data: Data) -> Path:
        if data is not self._data:
            if self._folder is not None:
                self._folder.cleanup()
            self._data, self._folder = data, tempfile.TemporaryDirectory()
            X = data.copy("columns").X
            arrays = {"y": data.y, "sample_weight": data.sample_weight}
            if data.sparse:
                arrays |= {"values": X.data, "indices": X.indices, "indptr": X.indptr}
            else:
                arrays["values"] = X.T
            for name, array in arrays.items():
                if array is not None:
                    array.tofile(Path(self._folder.name, name))
        return Path(self._folder.name)

    def _stop(self) -> None:
        if self._process is not None:
            with self._process:
                self._process.kill()
            self._process = None

    def close(self) -> None:
        """End the worker and remove its files."""
        self._stop()
        if self._folder is not None:
            self._folder.cleanup()
        self._data = self._folder = None


class Glmnet(Worker):
    """R's glmnet, timed inside R."""

    package = "glmnet"
    threaded = False
    command = ["Rscript", str(HERE / "glmnet_worker.R")]
    ask_version = ["Rscript", "-e", 'cat(format(packageVersion("glmnet")))']

    def methods(self, data: Data) -> list[Setting]:
        n, p = data.X.shape
        if data.loss == "squared":
            kinds = [{"type.gaussian": kind} for kind in ["covariance"] * (n > p) + ["naive"]]
        else:
            kinds = [{"type.logistic": kind} for kind in ["Newton", "modified.Newton"]]
        return _lead_ins(data, kinds[0]) + [_lead_ins(data, kind)[0] for kind in kinds[1:]]

    def strengths(self, data: Data, alphas: np.ndarray) -> tuple[np.ndarray, float]:
        if data.loss != "squared":
            return alphas, data.l1_ratio
        # glmnet divides y and lambda by y's spread, which weakens the ridge part by that much.
        level = np.average(data.y, weights=data.sample_weight) * data.fit_intercept
        spread = np.sqrt(np.average((data.y - level) ** 2, weights=data.sample_weight))
        total = data.l1_ratio + (1 - data.l1_ratio) * spread
        return alphas * total, data.l1_ratio / (total or 1.0)


class Adelie(Worker):
    """adelie, under the interpreter of an environment that has it."""

    package = "adelie"

    def __init__(self, python: str | None) -> None:
        super().__init__()
        self.command = [python or "", str(HERE / "adelie_worker.py")]
        script = "from importlib.metadata import version; print(version('adelie'))"
        self.ask_version = [python or "", "-c", script]

    def methods(self, data: Data) -> list[Setting]:
        return _lead_ins(data, {})


def peers(adelie: str | None) -> dict[str, Adapter]:
    """All six, by name."""
    local = {k: type(k, (Forked, type(adapter)), {})() for k, adapter in ADAPTERS.items()}
    return {**local, "glmnet": Glmnet(), "adelie": Adelie(adelie)}


def _lead_ins(data: Data, method: Setting) -> list[Setting]:
    if len(data.alphas) > 1 or _top(data) <= data.alphas[0]:
        return [method]
    both = [method, method | {"lead_in": 10}]
    return both if data.sparse or data.X.shape[0] > data.X.shape[1] else both[::-1]


@cache
def _output(*command: str) -> str | None:
    if shutil.which(command[0]) is None:
        return None
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else None


def _top(data: Data) -> float:
    """About the largest useful alpha, and at least the first one asked for."""
    pull = np.abs(data.X.T @ (data.y - data.y.mean())).max() / len(data.y)
    return max(pull / max(data.l1_ratio, 1e-3), data.alphas[0], 1e-300)
