"""The CPU time of pruning, as a multiple of that of training the ensemble."""

import time
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from proxfit._utils.tables import Cell, TextTable
from proxfit.pruning import PrunedEnsembleClassifier, PrunedEnsembleRegressor
from validation.pruning_budgets import DATA_SETS, NODES, large_model, rows

BUDGETS = {f"{k:,} nodes": {"max_nodes": k} for k in NODES} | {"32 KB": {"max_bytes": 32768}}
#: For each ensemble at its defaults: its module, the start of its class's name, and one thread.
DEFAULTS = {
    "HistGradientBoosting": ("sklearn.ensemble", "HistGradientBoosting", {}),
    "XGBoost": ("xgboost", "XGB", {"n_jobs": 1}),
    "LightGBM": ("lightgbm", "LGBM", {"n_jobs": 1, "verbose": -1}),
    "random forest": ("sklearn.ensemble", "RandomForest", {}),
}
#: A training that takes fewer seconds than this is noisy, so all is timed this many times.
BRIEF, REPEATS = 0.5, 3
TARGET = 5


def ensembles(name):
    """The large model, and those of the default ones whose libraries are installed."""
    if name != "letter":  # there it has as many rounds as the default one
        yield "the large model", large_model(name)
    job = "Regressor" if name == "california" else "Classifier"
    for label, (module, stem, settings) in DEFAULTS.items():
        if find_spec(module):
            yield label, getattr(import_module(module), stem + job)(**settings)


def cpu_time(function, *arguments):
    """The seconds that a call takes, and its result."""
    began = time.process_time()
    result = function(*arguments)
    return time.process_time() - began, result


def one_run(kind, ensemble, X, y):
    """The seconds of training alone, and then of `fit` under each budget.

    Budgets share the half of `fit` that does not depend on them, and each is charged for it.
    """
    seconds, pools = [cpu_time(clone(ensemble).set_params(random_state=0).fit, X, y)[0]], {}
    for budget in BUDGETS.values():
        model = kind(clone(ensemble).set_params(random_state=0), random_state=0, **budget)
        if (mode := model._check_settings()) not in pools:
            pools[mode] = cpu_time(model._pool, X, y, None)
        shared, pool = pools[mode]
        seconds.append(shared + cpu_time(model._adopt, pool, X)[0])
    return seconds


def ratios(name, ensemble, X, y):
    """The seconds of training, and the rest of `fit` over that."""
    kind = PrunedEnsembleRegressor if name == "california" else PrunedEnsembleClassifier
    small = clone(ensemble)
    small.set_params(**{"max_iter" if "max_iter" in small.get_params() else "n_estimators": 3})
    one_run(kind, small, X[:2000], y[:2000])  # loads compiled code
    runs = [one_run(kind, ensemble, X, y)]
    if runs[0][0] < BRIEF:
        runs += [one_run(kind, ensemble, X, y) for _ in range(REPEATS - 1)]
    training, *fits = np.median(runs, axis=0)
    return training, np.array(fits) / training - 1


def times(options):
    """Each data set and ensemble, under each budget."""
    lines = []
    for name in DATA_SETS:
        X, y, *_ = rows(options, name, 0)
        y = y if name == "california" else np.unique(y, return_inverse=True)[1]
        for label, ensemble in ensembles(name):
            with threadpool_limits(1):
                training, found = ratios(name, ensemble, X, y)
            lines.append([name, label, *(Cell(f"{r:.1f}", r > TARGET) for r in found)])
            line = f"{name}, {label}: {found.round(1)} trainings of {training:.2f} s"
            yield found.max() <= TARGET, f"{line} (target {TARGET})"
    yield TextTable(["Data", "Ensemble", *BUDGETS], lines, "llr")
