"""Data frames, labels and class weights, turned into the arrays that a problem takes."""

import warnings
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from proxfit import backends, checks
from proxfit.arrays import Array, Floats, Mask, namespace
from proxfit.losses import LOSSES, Loss


def matrix(X: Any) -> Array:
    """X as an array of numbers. One that already is such an array is neither copied nor read."""
    foreign = backends.is_foreign(X)
    if not (foreign or sp.issparse(X)):
        X = _from_frame(X) if hasattr(X, "columns") and hasattr(X, "dtypes") else _from_numpy(X)
    # scikit-learn's own checks look for these words.
    if X.ndim != 2:
        raise ValueError(
            f"X must be a matrix, got shape {tuple(X.shape)}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if not foreign and 0 in X.shape:  # a Dask frame's length is not known yet
        what = "sample" if X.shape[1] else "feature"
        raise ValueError(
            f"X has 0 {what}(s) (shape={tuple(X.shape)}) while a minimum of 1 is required."
        )
    checks.room_for_columns(X.shape[1])
    return X


def _from_numpy(X: Any) -> NDArray[Any]:
    if np.ma.is_masked(X):
        raise ValueError("X has masked entries, which are missing values; fill them in first")
    try:
        X = np.asarray(X)
        if X.dtype.kind == "O":
            X = X.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"X must be a matrix of numbers: {error}") from None
    if X.dtype.kind not in "biuf":
        prefix = "Complex data not supported: " * (X.dtype.kind == "c")
        raise ValueError(f"{prefix}X must hold real numbers, got {X.dtype}")
    return X


def _from_frame(frame: Any) -> Array:
    """A pandas or polars frame. Columns of one float type are shared, not copied."""
    pandas, types = hasattr(frame, "iloc"), list(frame.dtypes)
    distinct = set(types)
    odd = {dtype for dtype in distinct if not _is_numeric(dtype)}
    for j in (j for j, dtype in enumerate(types) if odd and dtype in odd):
        # pandas keeps numbers as objects after a transpose or a database read.
        if not (pandas and types[j] == np.dtype(object) and _holds_numbers(frame.iloc[:, j])):
            raise ValueError(
                f"column {frame.columns[j]!r} of X is not numeric (its type is {types[j]}); "
                "encode it, for example with OneHotEncoder, or drop it"
            )
    narrow = all(str(dtype).lower() == "float32" for dtype in distinct)
    if not pandas:
        import polars

        X = frame.cast(polars.Float32 if narrow else polars.Float64).to_numpy()
    elif types and all(getattr(dtype, "fill_value", None) == 0 for dtype in distinct):
        X = frame.sparse.to_coo().tocsr()
    elif all(isinstance(dtype, np.dtype) for dtype in distinct) and not odd:
        X = frame.to_numpy(np.float32 if narrow else np.float64)
    else:
        X = np.empty(frame.shape, order="F")
        for j, (_, column) in enumerate(frame.items()):
            X[:, j] = column.to_numpy(np.float64, na_value=np.nan)
    require_finite(X, frame.columns)
    return X


def _is_numeric(dtype: Any) -> bool:
    if hasattr(dtype, "is_numeric"):
        return dtype.is_numeric() or str(dtype) in ("Boolean", "Null")
    return dtype.kind in "biuf"


def _holds_numbers(column: Any) -> bool:
    from pandas.api.types import infer_dtype

    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
    return infer_dtype(column) in kinds


def require_finite(X: Array, names: Any = None) -> None:
    """Raise a ValueError that names the first column of a NumPy or SciPy X with NaN or infinity."""
    if X.dtype.kind != "f":
        return
    with np.errstate(all="ignore"):  # half of a mean cannot overflow, and needs no copy of X
        halves = np.full(X.shape[0], 0.5 / max(X.shape[0], 1), X.dtype) @ X
    bad = np.flatnonzero(~np.isfinite(halves))
    if len(bad):
        name = int(bad[0]) if names is None else names[int(bad[0])]
        raise ValueError(f"X contains a missing value (NaN) or infinity in column {name!r}")


def column_names(X: Any) -> NDArray[Any] | None:
    """The names of a frame's columns, if they are all text."""
    names = list(getattr(X, "columns", ()))
    return np.array(names, object) if names and all(isinstance(n, str) for n in names) else None


def display_names(names: Any, index: Any) -> list[str]:
    """The chosen columns' names, each on one line; x0, x1, ... where there are none."""
    chosen = [f"x{j}" if names is None else str(names[j]) for j in index]
    return [name if name.isprintable() else repr(name) for name in chosen]


def vector(y: Any) -> Array:
    """The target as one entry for each row. A single column is taken, with a warning."""
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    if sp.issparse(y):
        raise ValueError("y must be a dense vector, got a sparse matrix")
    if not backends.is_foreign(y):
        # NumPy would turn the NaN in a list of text into the label "nan".
        mixed = isinstance(y, list | tuple) and len({isinstance(entry, str) for entry in y}) > 1
        y = np.asarray(y, object if mixed else None)
        if y.dtype.kind == "O" and all(isinstance(entry, Real | np.bool_) for entry in y.flat):
            y = np.array(y.tolist())
    if y.ndim != 2 or y.shape[1] != 1:
        return y
    message = "A column-vector y was passed when a 1d array was expected. Pass its one column."
    warnings.warn(message, DataConversionWarning, stacklevel=2)
    return y[y.columns[0]] if hasattr(y, "columns") else y[:, 0]


def labels(y: Any) -> tuple[NDArray[Any], Array]:
    """The sorted classes, and each row's position among them."""
    classes, codes = backends.encode_labels(vector(y))
    if len(classes) < 2:
        raise ValueError(f"y has {'only one' if len(classes) else 'no'} class; two are needed")
    return classes, codes


def weights(sample_weight: Any, n: int) -> Floats:
    """The weights of `n` rows on the host, checked."""
    weight = (
        np.ones(n) if sample_weight is None else checks.per_row("sample_weight", sample_weight, n)
    )
    if (weight < 0).any():
        raise ValueError("sample_weight must not be negative")
    return weight


def class_factors(class_weight: Any, classes: NDArray[Any], totals: Floats) -> Floats:
    """What `class_weight` multiplies each class by, given the classes' total weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}")
    known = classes.tolist()
    # A label that is absent is a slip, unless every class has its weight: a fold may lack one.
    unknown = [label for label in class_weight if label not in known]
    if unknown and not all(label in class_weight for label in known):
        raise ValueError(f"class_weight has the labels {unknown}, but y's classes are {known}")
    return np.array([checks.number("class_weight", class_weight.get(c, 1.0)) for c in known])


def weighted_labels(
    y: Any, sample_weight: Any, class_weight: Any
) -> tuple[NDArray[Any], Array, Any]:
    """The classes, the rows' codes, and the rows' weights with `class_weight` folded in.

    A class without any weight is left out, just as if its rows were.
    """
    classes, codes = labels(y)
    if sample_weight is None and class_weight is None:
        return classes, codes, None
    if not (sample_weight is None or backends.is_foreign(sample_weight)):
        sample_weight = checks.floats("sample_weight", sample_weight)
    totals = backends.sum_rows(partial(_class_totals, len(classes)), codes, sample_weight)
    if not totals.any():
        raise ValueError("sample_weight is zero for every row")
    factors = class_factors(class_weight, classes, totals)
    present = totals * factors > 0
    if present.sum() < 2:
        source = "sample_weight" if np.count_nonzero(totals) < 2 else "class_weight"
        raise ValueError(f"{source} leaves at most one class of y with any weight; two are needed")
    weight = sample_weight
    if class_weight is not None:
        weight = backends.lookup(factors, codes)
        if sample_weight is not None:
            weight = backends.map_rows(_product, weight, sample_weight)
    return classes[present], codes if present.all() else renumber(codes, present), weight


def _class_totals(count: int, codes: NDArray[Any], sample_weight: Any) -> Floats:
    if sample_weight is not None and sample_weight.shape != codes.shape:
        raise ValueError(f"sample_weight has shape {sample_weight.shape}, but y has {codes.shape}")
    return np.bincount(codes, weights(sample_weight, len(codes)), count).astype(np.float64)


def _product(factor: Array, weight: Array) -> Array:
    return factor * namespace(weight).astype(weight, factor.dtype)


def renumber(codes: Array, present: Mask) -> Array:
    """Codes among the `present` classes alone. Rows of the others get a neighbour's."""
    return backends.lookup(np.maximum(np.cumsum(present) - 1, 0), codes)


def loss_for(loss: Loss, classes: NDArray[Any]) -> Loss:
    """The loss for this many classes: above two, the logistic one becomes multinomial."""
    if len(classes) == 2 or loss.multiclass:
        return loss
    if type(loss) is type(LOSSES["logistic"]):
        return LOSSES["multinomial"]
    raise ValueError(
        f"Only binary classification is supported by the loss {loss}, but y has {len(classes)} "
        "classes. Use loss='multinomial', or scikit-learn's OneVsRestClassifier."
    )
