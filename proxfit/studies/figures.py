"""Convergence plots and performance profiles. A solver has the same look in all of a study's."""

import math
from typing import Any

import numpy as np

from proxfit.plots import axes_or_new
from proxfit.studies.tables import line

LABELS = {"seconds": "Time (s)", "passes": "Passes over X"}
#: Okabe and Ito's colours; with the dashes, lines differ in grey and to colour-blind readers.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = ["-", "--", "-.", ":"]


def convergence(
    curves: Any, x: str, title: str, solvers: list[str], accuracy: float, ax: Any = None
) -> Any:
    """Suboptimality against `x`. Dots are separate fits, each to its own tolerance."""
    ax, drawn, floor = axes_or_new(ax), {}, accuracy / 100
    curves = curves[np.isfinite(curves[x].astype(float) + curves["suboptimality"].astype(float))]
    for solver, part in curves.groupby("solver", sort=False):
        runs = [run for _, run in part.groupby(["seed", "repeat"])]
        runs.sort(key=lambda run: (max(run["suboptimality"].min(), accuracy), run[x].iloc[-1]))
        style = _style(solvers.index(solver))
        for i, run in enumerate(runs):
            points = run[x], run["suboptimality"].clip(lower=floor)
            if i == len(runs) // 2:
                dots = "o" if run["iteration"].isna().all() or len(run) == 1 else None
                (drawn[solver],) = ax.plot(*points, marker=dots, markersize=4, zorder=3, **style)
            else:
                ax.plot(*points, color=style["color"], linewidth=0.8, alpha=0.25)
    ax.axhline(accuracy, color="0.5", linewidth=0.8, zorder=1)
    ax.set(xscale="log", yscale="log", xlabel=LABELS[x], ylabel="Relative suboptimality")
    # A diverging solver must not squeeze the others into a line.
    ax.set_ylim(floor / 2, min(max(ax.get_ylim()[1], 1.0), 1e4))
    if not drawn:
        ax.set_xlim(1, 10)
    return _finished(ax, title, drawn)


def profile(runs: Any, solvers: list[str], accuracy: float, ax: Any = None) -> Any:
    """Dolan and Moré's profile of the median times. A failure never finishes."""
    ax, drawn = axes_or_new(ax), {}
    seconds = runs.assign(seconds=runs["seconds"].astype(float).fillna(math.inf))
    times = seconds.groupby(["problem", "seed", "solver"])["seconds"].median().unstack()
    ratios = times.div(times.min(axis=1), axis=0)
    end = 1.5 * np.max(ratios.to_numpy(), initial=2.0, where=np.isfinite(ratios.to_numpy()))
    for i, solver in enumerate(solvers):
        steps = np.sort(ratios[solver][np.isfinite(ratios[solver])])
        x = np.concatenate([[1.0], steps, [end]])
        share = np.searchsorted(steps, x, side="right") / len(ratios)
        (drawn[solver],) = ax.step(x, share, where="post", clip_on=False, **_style(i))
    ax.set(xscale="log", xlim=(1, end), ylim=(-0.03, 1.03))
    ax.set(xlabel="Time as a multiple of the fastest solver's", ylabel="Share of problems solved")
    return _finished(ax, f"Performance profile at {accuracy:g}", drawn)


def _style(i: int) -> dict[str, Any]:
    return {"color": COLOURS[i % len(COLOURS)], "linestyle": DASHES[i % len(DASHES)]}


def _finished(ax: Any, title: str, drawn: dict[str, Any]) -> Any:
    ax.set_title(line(title), parse_math=False)
    ax.tick_params(axis="y", which="minor", left=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.5)
    if drawn:
        # Names are set afterwards, as a legend drops any label that starts with an underscore.
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
        legend = ax.legend(list(drawn.values()), ["name"] * len(drawn), **place)
        for text, (name, handle) in zip(legend.get_texts(), drawn.items(), strict=True):
            text.set(text=line(name), parse_math=False)
            handle.set_label(name)
    return ax
