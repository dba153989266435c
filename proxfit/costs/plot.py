"""Savings against the threshold."""

from typing import Any

import numpy as np

from proxfit.costs.metrics import savings_curve
from proxfit.plots import axes_or_new


def plot_savings(y_true: Any, y_score: Any, *, ax: Any = None, **costs: Any) -> Any:
    """Draw the savings from acting on the rows whose score is at least a threshold.

    The best threshold is marked. It is fitted to these rows, so judge it on others.

    Parameters
    ----------
    y_true : array of shape (n,)
    y_score : array of shape (n,)
        Each row's probability of the positive class.
    ax : matplotlib Axes, optional
    **costs
        The four amounts, `pos_label` and `sample_weight`, as for `savings`.

    Returns
    -------
    matplotlib Axes
    """
    thresholds, saved = savings_curve(y_true, y_score, **costs)
    ax = axes_or_new(ax)
    best = int(np.argmax(saved))
    ax.step(thresholds, saved, where="pre")
    label = f"best: {saved[best]:.1%} at {thresholds[best]:.3g}"
    ax.plot(thresholds[best], saved[best], "o", color="black", label=label)
    ax.axhline(0, color="grey", linewidth=1, linestyle="--", label="better of all and none")
    if saved.min() < -saved[best] < 0:  # a deep loss at one end would flatten what matters
        ax.set_ylim(-saved[best], 1.2 * saved[best])
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set(xlabel="threshold: act at this score or above", ylabel="savings")
    ax.legend(frameon=False)
    return ax
