"""Boosted models pruned to a budget, against models that are trained to that size directly."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from proxfit._utils.tables import Cell, TextTable
from proxfit.pruning import size_curve
from proxfit.pruning.budget import Budget
from proxfit.pruning.direct import direct_scores
from validation import data
from validation.compiled import COMPILER, run_in_c

DATA_SETS = ["magic", "adult", "eeg_eye_state", "letter", "california"]
NODES, BYTES = [250, 1000, 4000], [1024, 4096, 16384]
DIRECT, PRUNED, HALF = "trained directly", "pruned", "pruned to half of that"


def large_model(name):
    """What is pruned. A round on `letter` has 26 trees."""
    kind = HistGradientBoostingRegressor if name == "california" else HistGradientBoostingClassifier
    return kind(max_iter=100 if name == "letter" else 300, early_stopping=False)


def rows(options, name, seed):
    """X, y, X_test and y_test."""
    X, y = data.load(options.data, name)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
    return X, y, X_test, y_test


def direct(options, name, seed):
    """The baseline's scores. They do not depend on the pruning, so they can be cached."""
    file = options.cache and options.cache / f"direct-{name}-{seed}.json"
    if file and file.exists():
        return json.loads(file.read_text())
    X, y, X_test, y_test = rows(options, name, seed)
    budgets, rng = [Budget(nodes=k) for k in NODES], np.random.default_rng(seed)
    scores = direct_scores((X, y, None), (X_test, y_test, None), budgets, name != "california", rng)
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(scores))
    return scores


def one_split(options, name, seed):
    """Test scores times 100, by nodes and method."""
    sizes = sorted([*NODES, *(k // 2 for k in NODES)])
    curve = size_curve(
        large_model(name), *rows(options, name, seed), max_nodes=sizes, random_state=seed
    )
    ours, scores = dict(zip(sizes, curve.scores, strict=True)), {}
    for k, theirs in zip(NODES, direct(options, name, seed), strict=True):
        scores |= {(k, DIRECT): theirs, (k, PRUNED): ours[k], (k, HALF): ours[k // 2]}
    scores["all", "the large model"] = curve.whole[curve.metric]
    print(name, seed, np.round(list(scores.values()), 4), flush=True)
    return 100 * pd.Series(scores)


def budgets(options):
    """Mean test scores over the splits, at each number of nodes."""
    splits = range(options.splits)
    runs = {name: [one_split(options, name, seed) for seed in splits] for name in DATA_SETS}
    table = pd.DataFrame({name: sum(found) / len(found) for name, found in runs.items()})
    table["Mean"], lines = table.mean(axis=1), []
    for (k, method), row in table.iterrows():
        ahead = row > table.loc[k].loc[DIRECT] if k != "all" else row < 0
        cells = [Cell(f"{x:.2f}", best) for x, best in zip(row, ahead, strict=True)]
        lines.append([k if k == "all" else f"{k:,}", method, *cells])
    yield TextTable(["Nodes", "Method", *table], lines, "llr")
    allowed = pd.Series(-0.3, DATA_SETS).mask(pd.Index(DATA_SETS) == "california", -0.5)
    for k in NODES:
        lead = table.loc[k].loc[PRUNED] - table.loc[k].loc[DIRECT]
        yield (
            lead["Mean"] > 0 and (lead[DATA_SETS] >= allowed).all(),
            f"{k} nodes: {lead['Mean']:+.2f} points in the mean, and at worst {lead.min():+.2f}",
        )


def export(options):
    """The C file on the first split's test rows, under budgets of bytes and of nodes."""
    if COMPILER is None:
        print("skipped export: no C compiler")
        return
    lines, differing, densest = [], 0, 0.0
    for name in DATA_SETS:
        *_, X_test, _ = given = rows(options, name, 0)
        for kind, sizes in {"max_bytes": BYTES, "max_nodes": NODES[::2]}.items():
            curve = size_curve(large_model(name), *given, **{kind: sizes}, random_state=0)
            for size, model, score in zip(sizes, curve.models, curve.scores, strict=True):
                with tempfile.TemporaryDirectory() as folder:
                    found = run_in_c(model, X_test, Path(folder))[0]
                differ = np.count_nonzero(~np.isclose(found, model.predict(X_test), 1e-5, 0))
                each, differing = model.n_bytes_ / model.n_nodes_, differing + differ
                densest = max(densest, each * (len(getattr(model, "classes_", ())) == 2))
                figures = f"{model.n_nodes_:,}", f"{model.n_bytes_:,}", f"{each:.2f}"
                lines.append([name, f"{kind}={size}", *figures, f"{100 * score:.2f}", differ])
    head = ["Data", "Budget", "Nodes", "Bytes", "Bytes for each node", "Score", "Rows that differ"]
    yield TextTable(head, lines, "llr")
    yield not differing, f"the C files differ from predict on {differing} test rows (target 0)"
    yield densest <= 4, f"two classes: at most {densest:.2f} bytes for each node (target 4)"
