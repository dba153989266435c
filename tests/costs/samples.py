"""Rows with prices, and the cost matrix written out row by row as an oracle."""

import numpy as np
from scipy.special import expit

LOSSES = ["expected_cost", "weighted_log", "log"]


def priced_rows(seed=0, n=400, p=6):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    y = (rng.random(n) < expit(2 * X[:, 0] - 1.5 * X[:, 1] - 1.5)).astype(int)
    amounts = {
        "tp_benefit": rng.uniform(0, 2, n),
        "tn_benefit": 0.25,
        "fp_cost": rng.uniform(1, 4, n),
        "fn_cost": rng.lognormal(1.5, 0.7, n),
    }
    return X, y, amounts


def some(amounts, rows):
    return {name: value[rows] if np.ndim(value) else value for name, value in amounts.items()}


def row_costs(y, chance, tp_benefit=0, tn_benefit=0, fp_cost=0, fn_cost=0):
    table = np.broadcast(y, chance, tp_benefit, tn_benefit, fp_cost, fn_cost)
    return np.array(
        [
            -act * tp + (1 - act) * fn if label else act * fp - (1 - act) * tn
            for label, act, tp, tn, fp, fn in table
        ]
    )


def stakes(y, **amounts):
    """What acting saves on each row."""
    return row_costs(y, 0, **amounts) - row_costs(y, 1, **amounts)
