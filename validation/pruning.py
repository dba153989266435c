"""Measure pruning, and write docs/benchmarks-pruning.md.

    python -m validation.pruning --data FOLDER [--only budgets speed ...] [--cache FOLDER]

A check yields its table, and then whether it met each target. A run with five splits, all data
sets and the usual depth replaces those tables on the page, and leaves the others as they were.
"""

import argparse
import sys
import time
import tracemalloc
from itertools import combinations, product
from pathlib import Path
from string import Template

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from proxfit._utils.tables import TextTable
from proxfit.pruning import ProxPruningClassifier, PrunedEnsembleClassifier, size_curve
from validation import data
from validation.pruning_budgets import budgets, export
from validation.pruning_times import times

DATA_SETS = ["magic", "eeg_eye_state", "adult", "letter", "bank"]
SIZES = [8, 16, 32]
TREES = 256
HERE = Path(__file__).parent
RESULTS, PAGE = HERE / "results" / "pruning", HERE.parent / "docs" / "benchmarks-pruning.md"


class Kept(RandomForestClassifier):
    """A forest that leaves itself and its training time behind, so that one fit serves all."""

    last: tuple[RandomForestClassifier, float, float]

    def fit(self, X, y):
        began = time.process_time()
        super().fit(X, y)
        Kept.last = self, began, time.process_time()
        return self


def split(X, y, seed):
    """Rows that train the forest, rows on which every method selects, and test rows."""
    rest, test = train_test_split(np.arange(len(y)), test_size=0.2, random_state=seed, stratify=y)
    train, prune = train_test_split(rest, test_size=0.25, random_state=seed, stratify=y[rest])
    return [(X[rows], y[rows].astype(int)) for rows in (train, prune, test)]


def predictions(forest, X):
    """Of shape (trees, rows, classes)."""
    return np.stack([tree.predict_proba(X).astype(np.float32) for tree in forest.estimators_])


def greedy(proba, y, count):
    """Forward selection: each step adds the tree that makes the plain mean most accurate."""
    chosen, total = [], np.zeros(proba.shape[1:], np.float32)
    for _ in range(count):
        right = np.array([np.count_nonzero((total + own).argmax(axis=1) == y) for own in proba])
        right[chosen] = -1
        chosen.append(int(right.argmax()))
        total += proba[chosen[-1]]
    return chosen


def one_split(X, y, seed, depth):
    """Test accuracy in percent by (method, trees)."""
    train, prune, test = split(X, y, seed)
    template = Kept(TREES, max_depth=depth, random_state=seed)
    bagged = size_curve(template, *train, *test, n_members=SIZES)
    forest, rng = Kept.last[0], np.random.default_rng(seed)
    frozen, proba = FrozenEstimator(forest), predictions(forest, test[0])
    held = size_curve(frozen, *prune, *test, n_members=SIZES)
    order = greedy(predictions(forest, prune[0]), prune[1], max(SIZES))

    def score(trees):
        return np.mean(proba[trees].sum(axis=0).argmax(axis=1) == test[1])

    scores = {}
    for i, k in enumerate(SIZES):
        draws = [rng.choice(TREES, k, replace=False) for _ in range(20)]
        prox = ProxPruningClassifier(l_ensemble_reg=k, random_state=seed).prune(*prune, forest)
        scores[k, "random"] = np.mean([score(trees) for trees in draws])
        scores[k, "greedy"] = score(order[:k])
        scores[k, "PrunedEnsembleClassifier"] = held.scores[i]
        scores[k, "the same, out-of-bag"] = bagged.scores[i]
        scores[k, "ProxPruningClassifier"] = prox.score(*test)
    refit = PrunedEnsembleClassifier(frozen, 16, refit_leaves=True).fit(*prune)
    scores[16, "refit_leaves=True"] = refit.score(*test)
    scores[16, 'refit_leaves="free"'] = (
        refit.set_params(refit_leaves="free").fit(*prune).score(*test)
    )
    refit = PrunedEnsembleClassifier(template, 16, refit_leaves=True).fit(*train)
    scores[16, "refit_leaves=True, out-of-bag"] = refit.score(*test)
    scores[TREES, "whole forest"] = score(np.arange(TREES))
    return 100 * pd.Series(scores)


def accuracy(options):
    """Mean test accuracy over the splits."""
    table = pd.DataFrame()
    for name in options.sets:
        X, y = data.load(options.data, name)
        runs = [one_split(X, y, seed, options.depth) for seed in range(options.splits)]
        table[name] = sum(runs) / len(runs)
        print(f"{name} done", file=sys.stderr)
    table = table.sort_index(level=0, sort_remaining=False)
    table["Mean"] = mean = table.mean(axis=1)
    lines = [[*key, *row.map("{:.2f}".format)] for key, row in table.iterrows()]
    yield TextTable(["Trees", "Method", *table], lines, "llr")
    for k in SIZES:
        lead = mean[k, "PrunedEnsembleClassifier"] - mean[k, "greedy"]
        yield lead >= -0.2, f"{k} trees: {lead:+.2f} points against greedy (target -0.2)"
    lead = mean[8, "PrunedEnsembleClassifier"] - mean[8, "random"]
    yield lead >= 0.8, f"8 trees: {lead:+.2f} points against random (target +0.8)"
    for method in ("refit_leaves=True", "refit_leaves=True, out-of-bag"):
        lead = mean[16, method] - mean[TREES, "whole forest"]
        yield lead >= 0, f"16 trees, {method}: {lead:+.2f} points against all {TREES} (target 0)"


def more_sets(options):
    """The chosen data sets, and three smaller ones."""
    yield "digits", *load_digits(return_X_y=True)
    for name in ["satimage", "spambase", *options.sets]:
        yield name, *data.load(options.data, name)


def losses(options):
    """Test accuracy of 32 of 64 trees under each loss, with other settings at their defaults."""
    settings = {
        "mse": {},
        "cross-entropy": {"loss": "cross-entropy"},
        "cross-entropy, temperature=1": {"loss": "cross-entropy", "temperature": 1},
        "hinge2": {"loss": "hinge2"},
        "hinge2, not normalised": {"loss": "hinge2", "normalize_weights": False},
    }
    scores = []
    for (name, X, y), seed in product(more_sets(options), range(options.splits)):
        train, prune, test = split(X, y, seed)
        forest = RandomForestClassifier(64, max_depth=options.depth, random_state=seed).fit(*train)
        for label, chosen in settings.items():
            pruner = ProxPruningClassifier(l_ensemble_reg=32, random_state=seed, **chosen)
            scores.append((label, name, pruner.prune(*prune, forest).score(*test)))
        scores.append(("whole forest", name, forest.score(*test)))
    table = 100 * pd.DataFrame(scores).pivot_table(2, 0, 1, sort=False)
    lines = [[label, *row.map("{:.1f}".format)] for label, row in table.iterrows()]
    yield TextTable(["Loss", *table], lines, "lr")
    lead = (table.loc["cross-entropy"] - table.loc["whole forest"]).min()
    yield lead >= -2, f"cross-entropy: at worst {lead:+.2f} points against the forest (target -2)"


def refused(X, y, members):
    """Whether a bare list is sent back for its ensemble."""
    try:
        ProxPruningClassifier().prune(X, y, members)
    except ValueError as error:
        if "pass it instead" not in str(error):
            raise
        return True
    return False


def list_trials(X, y, seed):
    """For lists of 16 members: whether each should be refused, the case, and whether it was."""
    rng, classes = np.random.default_rng(seed), len(np.unique(y))
    y, tree = y.astype(int), DecisionTreeClassifier(max_depth=6)
    bases = tree, DecisionTreeClassifier(max_depth=3, class_weight="balanced"), GaussianNB()
    ensembles = [RandomForestClassifier(16), ExtraTreesClassifier(16, max_depth=6)]
    for base, redrawn in product(bases, (False, True)):
        ensembles.append(BaggingClassifier(base, 16, bootstrap_features=redrawn))
    # The first half of each class trains, as some files are sorted by class and some by time.
    early = pd.Series(y).groupby(y).rank(method="first", pct=True).to_numpy() <= 0.5
    halves = {"random rows": rng.permutation(early), "later rows": early}
    for (order, trains), ensemble in product(halves.items(), ensembles):
        train, rest = (rng.permutation(np.flatnonzero(part))[:2000] for part in (trains, ~trains))
        members = ensemble.set_params(random_state=seed).fit(X[train], y[train]).estimators_
        redrawn = getattr(ensemble, "bootstrap_features", False)
        for rows in rest[:100], rest:
            case = "redrawn columns" if redrawn else order
            yield redrawn, case, refused(X[rows], y[rows], members)
            if classes > 2 and not redrawn and order == "random rows":
                rows = rows[y[rows] > 0]
                yield False, "a class missing", refused(X[rows], y[rows], members)
                yield (
                    True,
                    "labels from -1, which is missing",
                    refused(X[rows], y[rows] - 1, members),
                )


def lists(options):
    """How often a bare list of members is refused, rightly and wrongly."""
    runs = product(more_sets(options), range(options.splits))
    trials = pd.DataFrame([trial for (_, X, y), seed in runs for trial in list_trials(X, y, seed)])
    groups = trials.groupby([0, 1])[2]
    lines = [
        [case, "yes" if wrong else "no", f"{g.sum()} of {len(g)}"] for (wrong, case), g in groups
    ]
    yield TextTable(["Case", "Faulty", "Refused"], lines, "llr")
    for (wrong, case), outcomes in groups:
        ok = outcomes.mean() >= 0.95 if wrong else outcomes.mean() <= 0.01
        target = "at least 95%" if wrong else "at most 1%"
        yield ok, f"{case}: {outcomes.sum()} of {len(outcomes)} lists refused (target {target})"


def speed(options):
    """The CPU time of choosing 16 whole trees, as a multiple of that of training the forest."""
    lines = []
    for name in options.sets:
        train, *_ = split(*data.load(options.data, name), 0)
        template = Kept(TREES, max_depth=options.depth, random_state=0)
        PrunedEnsembleClassifier(Kept(4, max_depth=2), 2).fit(*train)  # loads compiled code
        PrunedEnsembleClassifier(template, 16).fit(*train)
        done, (_, began, trained) = time.process_time(), Kept.last
        training, selection = trained - began, done - trained
        yield (
            selection < training,
            f"{name}: selection {selection:.2f} s, training {training:.2f} s",
        )
        lines.append([name, f"{selection / training:.2f}"])
    yield TextTable(["Data", "Pruning over training"], lines, "lr")


def enumerated(proba, y, k):
    """The least squared error of any `k` or fewer members on the simplex."""
    residuals = (proba - np.eye(proba.shape[2])[y]).reshape(len(proba), -1)
    errors, best = residuals @ residuals.T / len(y), np.inf
    for size in range(1, k + 1):
        for support in combinations(range(len(proba)), size):
            part = errors[np.ix_(support, support)]
            w = np.linalg.lstsq(part, np.ones(size))[0]
            if w.min() >= 0:  # otherwise the optimum is on a face, which is listed too
                best = min(best, w @ part @ w / w.sum() ** 2)
    return best


def optimal_trial(seed):
    """Whether each pruner finds the best 3 or 4 of 12 trees."""
    X, y = make_classification(500, 10, n_informative=6, n_classes=2 + seed % 3, random_state=seed)
    forest = RandomForestClassifier(12, max_depth=2 + seed % 5, random_state=seed)
    forest.fit(X[:300], y[:300])
    X, y, k = X[300:], y[300:], 3 + seed % 2
    best = enumerated(np.stack([tree.predict_proba(X) for tree in forest.estimators_]), y, k)
    models = (
        PrunedEnsembleClassifier(FrozenEstimator(forest), k).fit(X, y),
        ProxPruningClassifier(l_ensemble_reg=k, batch_size=0).prune(X, y, forest),
    )
    targets = np.eye(forest.n_classes_)[y]
    errors = [((model.predict_proba(X) - targets) ** 2).sum(axis=1).mean() for model in models]
    return np.isclose(errors, best, rtol=1e-8, atol=0)


def optimality(options):
    """Small problems, against every support."""
    found = np.sum([optimal_trial(seed) for seed in range(100)], axis=0)
    lines = list(zip(("PrunedEnsembleClassifier", "ProxPruningClassifier"), found, strict=True))
    yield TextTable(["Pruner", "Optimal, of 100"], lines, "lr")
    for name, count in lines:
        yield count >= 95, f"{name}: the enumerated optimum in {count} of 100 (target 95)"


def memory(options):
    """The peak allocation beyond the predictions, for 100,000 rows, 256 members and 10 classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=100_000)
    proba = rng.random((len(y), TREES, 10), dtype=np.float32)
    proba[np.arange(len(y)), :, y] += 0.2
    proba /= proba.sum(axis=2, keepdims=True)
    X = rng.standard_normal((len(y), 10)) + np.eye(10)[y]
    forest = RandomForestClassifier(TREES, max_depth=6, random_state=0).fit(X[:2000], y[:2000])
    runs = {
        "prune_": lambda: ProxPruningClassifier(l_ensemble_reg=16).prune_(proba, y),
        "PrunedEnsembleClassifier": lambda: PrunedEnsembleClassifier(FrozenEstimator(forest)).fit(
            X, y
        ),
    }
    lines = []
    for name, run in runs.items():
        tracemalloc.start()
        run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield peak < 1e9, f"{name}: {peak / 1e6:.0f} MB at the peak (target 1000)"
        lines.append([name, f"{peak / 1e6:.0f}"])
    yield TextTable(["Call", "Peak MB"], lines, "lr")


def draw(folder, path):
    """The manual's plot."""
    train, _, test = split(*data.load(folder, "letter"), 0)
    forest = RandomForestClassifier(TREES, max_depth=12, random_state=0)
    ax = size_curve(forest, *train, *test, n_members=[2, 4, 8, 16, 32, 64]).plot()
    ax.figure.savefig(path, dpi=110, bbox_inches="tight")


CHECKS = {
    check.__name__: check
    for check in (optimality, memory, speed, times, budgets, export, accuracy, losses, lists)
}


def write_page():
    """Put the saved tables into the page's template."""
    files = {name: RESULTS / f"{name}.md" for name in CHECKS}
    tables = {
        name: file.read_text("utf-8").rstrip() if file.exists() else "Not measured."
        for name, file in files.items()
    }
    note = "<!-- Written by validation/pruning.py from results/pruning/template.md. -->\n"
    text = Template((RESULTS / "template.md").read_text("utf-8")).substitute(tables)
    PAGE.write_text(note + text, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    data.add_folder(parser)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--sets", nargs="+", choices=DATA_SETS, default=DATA_SETS)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--depth", type=int, default=12, help="the trees' max_depth")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="draw the manual's plot instead")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keeps the baselines' scores")
    options = parser.parse_args()
    usual = all(getattr(options, k) == parser.get_default(k) for k in ("sets", "splits", "depth"))
    reason, passed = data.missing(options.data), True
    if options.plot:
        return reason or draw(options.data, options.plot)
    for name in options.only:
        if reason and name not in ("optimality", "memory"):
            print(f"skipped {name}: {reason}")
            continue
        for found in CHECKS[name](options):
            if isinstance(found, TextTable):
                print(found.plain())
                if usual:
                    (RESULTS / f"{name}.md").write_text(found.markdown(), "utf-8")
                    write_page()
                continue
            ok, line = found
            print(f"{'ok  ' if ok else 'MISS'} {line}", flush=True)
            passed &= bool(ok)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
