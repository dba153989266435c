"""Fits adelie for each line of stdin, in its own environment. peers.py describes the exchange."""

import sys
import time
from pathlib import Path

import adelie
import numpy as np
import scipy.sparse as sp


def read(folder: Path, name: str, dtype: type = np.float64) -> np.ndarray | None:
    return np.fromfile(folder / name, dtype) if (folder / name).exists() else None


def load(folder: Path) -> tuple:
    y, values, indptr = read(folder, "y"), read(folder, "values"), read(folder, "indptr", np.int32)
    if indptr is None:
        X = values.reshape(len(y), -1, order="F")
    else:
        parts = values, read(folder, "indices", np.int32), indptr
        X = sp.csc_matrix(parts, (len(y), len(indptr) - 1))
    return X, y, read(folder, "sample_weight")


def fit(X, y, weights, alphas, ask):
    threads = int(ask["threads"])
    wrap = adelie.matrix.sparse if sp.issparse(X) else adelie.matrix.dense
    family = adelie.glm.gaussian if ask["loss"] == "squared" else adelie.glm.binomial
    options = {}
    if ask["tol"] != "None":
        options = {"tol": float(ask["tol"]), "irls_tol": float(ask["tol"]), "max_iters": 10**7}
    return adelie.grpnet(
        wrap(X, n_threads=threads),
        family(y, weights=weights),
        alpha=float(ask["l1_ratio"]),
        lmda_path=alphas,
        intercept=ask["fit_intercept"] == "True",
        early_exit=False,
        n_threads=threads,
        progress_bar=False,
        **options,
    )


def main() -> None:
    folder = None
    for line in sys.stdin:
        ask = dict(pair.split("=", 1) for pair in line.rstrip("\n").split("\t"))
        if Path(ask["folder"]) != folder:
            folder = Path(ask["folder"])
            X, y, weights = load(folder)
        alphas = read(folder, "alphas")
        print("start", flush=True)
        try:
            began = time.perf_counter()
            state = fit(X, y, weights, alphas, ask)
            seconds = time.perf_counter() - began
            if len(state.lmdas) != len(alphas):
                raise RuntimeError(f"it gave up after {len(state.lmdas)} alphas")
            np.column_stack([state.betas.toarray(), state.intercepts]).tofile(folder / "answer")
            print("done", seconds, flush=True)
        except Exception as error:
            print("error", *str(error).split(), flush=True)


if __name__ == "__main__":
    main()
