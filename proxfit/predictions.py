"""From coefficients to scores, means, probabilities and labels, in X's own kind of array."""

from functools import partial
from typing import Any

from numpy.typing import NDArray

from proxfit import backends, inputs
from proxfit.arrays import Array, namespace
from proxfit.losses import Logistic, Loss, Multinomial, Poisson
from proxfit.losses.multinomial import softmax


def new_rows(X: Any) -> Array:
    """X checked for prediction, where no problem looks for NaN."""
    array = inputs.matrix(X)
    if not (backends.is_foreign(array) or hasattr(X, "columns")):
        inputs.require_finite(array)
    return array


def require_offset(offset: Any, fitted_with_one: bool) -> None:
    """Refuse to leave out an offset that the fit relied on."""
    if fitted_with_one and offset is None:
        raise ValueError(
            "the model was fitted with an offset, so it needs offset= for these rows too; "
            "pass zeros to predict without one"
        )


def mean(loss: Loss, z: Array) -> Array:
    """A regression's prediction for the scores `z`."""
    return backends.map_rows(lambda a: namespace(a).exp(a), z) if isinstance(loss, Poisson) else z


def has_probabilities(loss: Loss) -> bool:
    """Whether the scores are log-odds."""
    return isinstance(loss, Logistic | Multinomial)


def probabilities(z: Array, *, log: bool = False) -> Array:
    """(n, K) probabilities for (n, K) scores, or (n, 2) for (n,); or else their logarithms."""
    return backends.map_rows(partial(_probabilities, log), z)


def _probabilities(log: bool, z: Array) -> Array:
    xp = namespace(z)
    if z.ndim == 1:
        z = xp.stack([xp.zeros_like(z), z], axis=1)
    if not log:
        return softmax(z)
    z = z - xp.max(z, axis=1, keepdims=True)
    return z - xp.log(xp.sum(xp.exp(z), axis=1, keepdims=True))


def labels(classes: NDArray[Any], z: Array) -> Array:
    """The class with the best score. Text labels, which no device can hold, come as NumPy's."""
    return backends.lookup(classes, backends.map_rows(_best, z))


def _best(z: Array) -> Array:
    xp = namespace(z)
    return xp.astype(z > 0, xp.int64) if z.ndim == 1 else xp.argmax(z, axis=1)
