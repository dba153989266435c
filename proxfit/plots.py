"""Plots of paths, cross-validation and convergence. Each takes `ax` and returns it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from proxfit import inputs
from proxfit._utils import checks
from proxfit.arrays import Floats, to_host
from proxfit.estimators.stability import Stability
from proxfit.paths import Path
from proxfit.penalties import Layout
from proxfit.penalties.columns import by_position, keyed
from proxfit.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["coefficients", "convergence", "cross_validation", "stability", "survival"]

#: The height that a line's name needs, in inches.
NAME_HEIGHT = 13 / 72
#: The most curves that a legend can tell apart, and the most points that get a marker each.
MOST_NAMED_CURVES, MOST_MARKERS = 6, 40
#: The ticks that count the columns in use.
COUNT_TICKS = 9
#: Fits whose work differs by more than this factor are drawn on a log scale.
WIDE_RANGE = 20


def coefficients(
    path: Any, ax: "Axes | None" = None, *, labels: int = 10, of_class: Any = None, scale: Any = 1.0
) -> "Axes":
    """Draw each coefficient against alpha, with the largest labelled by column name.

    Parameters
    ----------
    path : Path, or a fitted cross-validated estimator
        For an estimator, its chosen alpha is marked, and the names go to the largest coefficients
        of the chosen model.
    ax : matplotlib Axes, optional
    labels : int
        How many lines get a colour and a name; the others are grey.
    of_class : label, optional
        Which class of a multinomial path to draw, or the position of one of several responses. By
        default each line is a column's Euclidean norm over them.
    scale : array of shape (p,), Series or dict, optional
        Multiplies each column's coefficients. `X.std(axis=0)` makes different units comparable.

    Returns
    -------
    matplotlib Axes

    Raises
    ------
    TypeError
        If `path` is neither a path nor a cross-validated estimator.
    ValueError
        If `of_class` is no class of a multinomial path, or `scale` does not fit the columns.

    Examples
    --------
    >>> import proxfit as pf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> path = pf.path(X, y, l1_ratio=1, standardize=True, max_nonzero=4)
    >>> ax = pf.plots.coefficients(path, labels=2, scale=X.std())
    >>> sorted(name.get_text() for name in ax.texts)
    ['bmi', 's5']
    """
    _require_fitted(path)
    chosen, path = getattr(path, "alpha_", None), getattr(path, "path_", path)
    if not isinstance(path, Path):
        raise TypeError(f"path must be a Path or a fitted CV estimator, got {type(path).__name__}")
    coefs, title = to_host(path.coefs), "coefficient"
    if coefs.ndim == 3 and of_class is None:
        outputs = "responses" if path.classes is None else "classes"
        coefs, title = np.linalg.norm(coefs, axis=1), f"norm of the {outputs}' coefficients"
    elif of_class is not None:
        if coefs.ndim == 2:
            raise ValueError("of_class is for a multinomial path, or one of several responses")
        known = range(coefs.shape[1]) if path.classes is None else path.classes.tolist()
        rows = {label: k for k, label in enumerate(known)}
        coefs, title = (
            coefs[:, checks.choice("of_class", of_class, rows)],
            f"{title} for {of_class}",
        )
    layout = Layout(coefs.shape[1], path.feature_names)
    scale = checks.floats("scale", by_position("scale", keyed("scale", scale), layout, 1.0))
    if scale.shape not in ((), coefs.shape[1:]):
        raise ValueError(f"scale must have one entry for each of the {coefs.shape[1]} columns")
    coefs = coefs * scale
    size = np.abs(coefs if chosen is None else coefs[path.alphas == chosen]).max(axis=0)
    count = min(checks.count("labels", labels, 0), int(np.count_nonzero(size)))
    named = np.argsort(-size, kind="stable")[:count]
    rest = np.setdiff1d(np.flatnonzero(coefs.any(axis=0)), named)

    ax, names = axes_or_new(ax), inputs.display_names(path.feature_names, named)
    if len(rest):  # one line with breaks, as thousands of lines would take minutes to draw
        broken = np.vstack([coefs[:, rest], np.full(len(rest), np.nan)]).T.ravel()
        ax.plot(np.tile([*path.alphas, np.nan], len(rest)), broken, color="0.8", linewidth=0.7)
    marker = "o" if len(path) == 1 else None
    lines = [
        ax.plot(path.alphas, coefs[:, j], label=name, marker=marker)[0]
        for j, name in zip(named, names, strict=True)
    ]
    ax.axhline(0, color="0.3", linewidth=0.6)
    if chosen is not None:
        ax.axvline(chosen, color="0.3", linestyle="--", linewidth=1)
    _alpha_axis(ax, path)
    ax.set_ylabel(("scaled " if scale.ndim else "") + title, parse_math=False)
    _name_lines(ax, lines, names, coefs[-1, named])
    return ax


def survival(
    model: Any,
    X: Any,
    ax: "Axes | None" = None,
    *,
    strata: Any = None,
    offset: Any = None,
    labels: Any = None,
) -> "Axes":
    """Draw a Cox model's survival curve for each row of X, up to its stratum's last event.

    Parameters
    ----------
    model : ElasticNetCox or ElasticNetCoxCV, fitted
    X : array or data frame of shape (n, p)
    ax : matplotlib Axes, optional
    strata, offset
        As for the model's `predict_survival`.
    labels : list of n names, optional
        By default a frame's index, or else the rows' numbers. Many rows get no legend.

    Returns
    -------
    matplotlib Axes

    Raises
    ------
    TypeError
        If `model` is no Cox model.
    ValueError
        If there is not one label for each row, or as `predict_survival` does.

    Examples
    --------
    >>> import numpy as np, proxfit as pf
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((300, 5))
    >>> time = rng.exponential(np.exp(-X[:, 0]))
    >>> y = np.column_stack([time.clip(0, 2), time < 2])
    >>> ax = pf.plots.survival(pf.ElasticNetCox().fit(X, y), X[:2], labels=["first", "second"])
    >>> [line.get_label() for line in ax.lines]
    ['first', 'second']
    """
    if not hasattr(model, "predict_survival"):
        raise TypeError(f"model must be a Cox estimator, got {type(model).__name__}")
    baseline = model.baseline_hazard()
    times = np.unique(baseline["time"])
    curves = model.predict_survival(X, times, strata, offset)
    if strata is not None:  # a flat tail would show survival that nobody has observed
        own = inputs.paired(X=X, strata=strata)[1] if np.ndim(strata) else strata
        ends = baseline.groupby("stratum")["time"].max().reindex(np.ravel(checks.entries(own)))
        curves = np.where(times > ends.to_numpy()[:, None], np.nan, curves)
    if labels is None:
        labels = X.index if hasattr(X, "loc") else [f"row {i}" for i in range(len(curves))]
    if len(labels) != len(curves):
        raise ValueError(f"labels must have one name for each of the {len(curves)} rows of X")
    ax, few = axes_or_new(ax), len(curves) <= MOST_NAMED_CURVES
    style: dict[str, Any] = {} if few else {"color": "C0", "alpha": 0.3, "linewidth": 0.7}
    for curve, label in zip(curves, labels, strict=True):
        ax.step([min(times[0], 0), *times], [1, *curve], where="post", label=str(label), **style)
    ax.set(xlabel="time", ylabel="probability of survival", ylim=(0, 1.02))
    if few:
        ax.legend(frameon=False)
    return ax


def _require_fitted(given: Any) -> None:
    if isinstance(given, BaseEstimator):
        check_is_fitted(given)


def _name_lines(ax: "Axes", lines: list[Any], names: list[str], ends: Floats) -> None:
    """Write each name right of its line's end, moved just enough to clear its neighbours."""
    from sklearn.isotonic import isotonic_regression

    if not lines:
        return
    low, high = ax.get_ylim()
    order, heights = np.argsort(ends), np.sort((ends - low) / (high - low))
    # With the spacing taken off, the nearest heights that do not overlap are an isotonic fit.
    spacing = min(NAME_HEIGHT * ax.figure.dpi / ax.bbox.height, 1 / len(lines))
    stacked = spacing * np.arange(len(lines))
    places = isotonic_regression(heights - stacked, y_min=0, y_max=1 - stacked[-1]) + stacked
    for k, place in zip(order, places, strict=True):
        colour, end = lines[k].get_color(), lines[k].get_xydata()[-1]
        leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "relpos": (0, 0.5)}
        ax.annotate(
            names[k], end, (1.02, place), textcoords="axes fraction", arrowprops=leader,
            color=colour, fontsize=9, va="center", parse_math=False,
        )  # fmt: skip


def cross_validation(model: Any, ax: "Axes | None" = None) -> "Axes":
    """Draw the held-out score against alpha, with its standard error and both choices of alpha.

    Parameters
    ----------
    model : a fitted ElasticNetRegressorCV or ElasticNetClassifierCV
        The chosen `l1_ratio` and `relax` get the error bars; any others are thin lines.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Raises
    ------
    TypeError
        If `model` is not one of those.
    NotFittedError
        If it has not been fitted.

    Examples
    --------
    >>> import proxfit as pf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = pf.ElasticNetRegressorCV(standardize=True).fit(X, y)
    >>> pf.plots.cross_validation(model).get_ylabel()
    'held-out deviance'
    """
    _require_fitted(model)
    if not hasattr(model, "alpha_1se_"):
        raise TypeError(f"model must be an elastic-net CV estimator, got {type(model).__name__}")
    ax, table = axes_or_new(ax), model.cv_results_
    # A negated loss is drawn as the loss itself, so that lower is better.
    flipped = model.scoring_ == "deviance" or model.scoring_.startswith("neg_")
    mean = table["mean_test_score"] * (-1 if flipped else 1)
    varied = [k for k in ("l1_ratio", "relax") if len(np.unique(table[f"param_{k}"])) > 1]
    curves = np.array([
        ", ".join(f"{k} {table[f'param_{k}'][i]:g}" for k in varied) for i in range(len(mean))
    ])  # fmt: skip
    for curve in dict.fromkeys(curves.tolist()):
        at = curves == curve
        if at[model.best_index_]:
            ax.errorbar(
                table["param_alpha"][at], mean[at], table["sem_test_score"][at], fmt="o",
                markersize=3, color="k", ecolor="0.75", elinewidth=1, label=curve or None,
            )  # fmt: skip
        else:
            few = len(set(curves)) <= MOST_NAMED_CURVES
            style = {"label": curve} if few else {"color": "0.85", "zorder": 1}
            ax.plot(table["param_alpha"][at], mean[at], linewidth=1, **style)
    for name, alpha, dashes in ("best", model.alpha_best_, "--"), ("1se", model.alpha_1se_, ":"):
        ax.axvline(alpha, color="0.2", linestyle=dashes, label=f"{name}: alpha = {alpha:.3g}")
    _alpha_axis(ax, model.path_)
    ax.set_ylabel("held-out " + model.scoring_.removeprefix("neg_").replace("_", " "))
    ax.legend(fontsize=9)
    return ax


def _alpha_axis(ax: "Axes", path: Path) -> None:
    """Alpha falls from left to right, and the top axis counts the columns in use."""
    alphas = path.alphas
    if alphas[-1] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min(initial=1.0))
    ax.update_datalim(np.column_stack([alphas, alphas]), updatey=False)  # even with no lines
    ax.margins(x=0.01)
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("alpha")
    if alphas[-1] == 0:  # Matplotlib has no top axis for that scale
        return
    # A multiplier such as "1e9" would otherwise lie on the first count.
    ax.yaxis.get_offset_text().set(x=-0.02, horizontalalignment="right")
    top = ax.secondary_xaxis("top")
    ticks = np.unique(np.linspace(0, len(alphas) - 1, COUNT_TICKS).round().astype(int))
    top.set_xticks(alphas[ticks], list(map(str, path.n_nonzero[ticks])))
    top.tick_params(which="minor", top=False, labeltop=False)
    top.set_xlabel("columns in use")


def convergence(results: Any, ax: "Axes | None" = None, *, x: str = "passes") -> "Axes":
    """Draw the duality gap against the work done. Fits without a gap show their objective instead.

    Parameters
    ----------
    results : Result, fitted estimator, or a list or dict of them
        A dict's keys label the lines; otherwise the solvers' names do.
    ax : matplotlib Axes, optional
    x : "passes", "seconds" or "iteration"

    Returns
    -------
    matplotlib Axes

    Raises
    ------
    TypeError
        If `results` holds anything else.
    ValueError
        If `x` is not one of the three.

    Examples
    --------
    >>> import proxfit as pf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> solvers = "prox_newton", "prox_grad"
    >>> fits = [pf.ElasticNetRegressor(solver=name).fit(X, y) for name in solvers]
    >>> pf.plots.convergence(fits).get_ylabel()
    'duality gap'
    """
    titles = {"passes": "passes over X", "seconds": "seconds", "iteration": "iteration"}
    title = checks.choice("x", x, titles)
    if isinstance(results, Mapping):
        pairs = list(results.items())
    else:
        pairs = [(None, r) for r in (results if isinstance(results, list | tuple) else [results])]
    pairs = [(name, getattr(fit, "result_", fit)) for name, fit in pairs]
    if not pairs or not all(isinstance(fit, Result) for _, fit in pairs):
        raise TypeError("results must be a Result or a fitted estimator, or a list or dict of them")
    column = "gap" if all(fit.certified for _, fit in pairs) else "objective"
    ax, names = axes_or_new(ax), [str(fit.solver if name is None else name) for name, fit in pairs]
    histories = [fit.history.reset_index() for _, fit in pairs]
    styles = ["o-" if len(h) <= MOST_MARKERS else "-" for h in histories]
    lines = [
        ax.plot(h[x], h[column], style, markersize=3, label=name)[0]
        for h, style, name in zip(histories, styles, names, strict=True)
    ]
    if column == "gap" and any(h[column].any() for h in histories):
        ax.set_yscale("log")
    work = [h[x].iloc[-1] for h in histories]
    if max(work) > WIDE_RANGE * min(work) > 0:
        ax.set_xscale("log")
    ax.set(xlabel=title, ylabel="duality gap" if column == "gap" else column)
    for text in ax.legend(lines, names, fontsize=9).get_texts():
        text.set_parse_math(False)
    return ax


def stability(found: Stability, top: int = 20, ax: "Axes | None" = None) -> "Axes":
    """The columns that were selected most often, against the threshold.

    Parameters
    ----------
    found : Stability
        From `stability_selection`.
    top : int
        How many columns to draw.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd, proxfit as pf
    >>> ax = pf.plots.stability(pf.Stability(pd.Series({"age": 0.9, "dose": 0.2}), 0.75))
    >>> len(ax.patches)
    2
    """
    shown, ax = found.frequencies.nlargest(checks.count("top", top))[::-1], axes_or_new(ax)
    places = range(len(shown))
    ax.barh(places, shown, color=np.where(shown >= found.threshold, "C0", "0.75").tolist())
    names = [
        name if len(name) <= 30 else f"{name[:14]}…{name[-15:]}" for name in map(str, shown.index)
    ]
    ax.set_yticks(places, names, parse_math=False)
    ax.axvline(found.threshold, color="0.2", linestyle="--", linewidth=1)
    bound = f"at most {found.false_selections:.2g} expected to be false"
    if found.false_selections >= len(found.selected):
        bound = "too many columns in each fit to bound the false ones"
    ax.set(xlim=(0, 1), xlabel="share of the half-samples that select the column")
    ax.set_title(f"{len(found.selected)} selected, {bound}")
    return ax


def axes_or_new(ax: "Axes | None") -> "Axes":
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install matplotlib") from error
    return plt.subplots(figsize=(7, 4.2), layout="constrained")[1]
