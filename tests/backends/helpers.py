"""Data and parameters that the tests of all backends share."""

import numpy as np
import pytest

from proxfit.backends.catalogue import BACKENDS

LOSSES = ["squared", "huber", "poisson", "logistic", "multinomial", "squared_hinge"]


def backends(keep=lambda name: name not in ("numpy", "scipy")):
    """Parametrise `backend` over the catalogue; a missing one skips, saying why."""
    params = []
    for name in filter(keep, BACKENDS):
        reason = BACKENDS[name].missing()
        skip = pytest.mark.skipif(reason is not None, reason=str(reason))
        params.append(pytest.param(BACKENDS[name], id=name, marks=skip))
    return pytest.mark.parametrize("backend", params)


every_backend = backends(lambda name: True)
other_backends = backends()
device_backends = backends(lambda name: name.startswith(("torch", "cupy", "array-api")))


def make(loss="logistic", n=90, p=6, seed=0):
    """X with zeros and an off-centre column, y, weights with zeros among them, and offsets."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.6) * np.geomspace(0.5, 2, p)
    z = X @ rng.standard_normal(p) / np.sqrt(p) + rng.standard_normal(n)
    X[:, 0] += 3
    y = {
        "squared": z,
        "huber": z,
        "poisson": rng.poisson(np.exp(z / 2)),
        "multinomial": np.digitize(z, [-0.5, 0.5]),
    }.get(loss, (z > 0) * 1)
    weight = rng.random(n) * (rng.random(n) < 0.9)
    return X, y, weight, 0.2 * rng.standard_normal((n, 3) if loss == "multinomial" else n)
