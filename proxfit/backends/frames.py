"""Data frames of pandas, polars and Arrow, and each partition of a Dask frame, as matrices."""

from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from proxfit.arrays import Array, Index
from proxfit.backends.categorical import Categorical
from proxfit.backends.design import Design
from proxfit.backends.variables import Variables, plain_level

#: What Dask puts among the categories of a column until it knows them.
_UNKNOWN = "__UNKNOWN_CATEGORIES__"


def is_frame(X: Any) -> bool:
    """Whether X has named columns."""
    _refuse_query("X", X)
    return hasattr(X, "columns") and not isinstance(X, Design)


def readable(name: str, value: Any) -> Any:
    """The argument `name` in a form that NumPy reads rightly: no mask, and no 128-bit integers."""
    _refuse_query(name, value)
    if name != "X" and np.ma.is_masked(value):
        return np.ma.filled(value.astype(object), np.nan)
    wide = _maker(value) == "polars" and str(getattr(value, "dtype", "")).endswith("Int128")
    return value.cast(float) if wide else value


def _refuse_query(name: str, value: Any) -> None:
    if type(value).__name__ == "LazyFrame":
        raise ValueError(
            f"{name} is a polars LazyFrame, which holds no data; pass {name}.collect()"
        )


def names(X: Any) -> NDArray[Any] | None:
    """The names of a frame's columns, of whatever type; None for anything else."""
    if not is_frame(X):
        return None
    labels = X.column_names if _maker(X) == "pyarrow" else X.columns  # Arrow's are the values
    return np.fromiter(labels.tolist() if hasattr(labels, "tolist") else labels, object)


def take_rows(X: Any, rows: Index) -> Any:
    """Some rows of a frame, an array or a list, as the same kind of thing."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.take(rows) if _maker(X) in ("pandas", "pyarrow") else X[rows]


def _maker(frame: Any) -> str | None:
    roots = (kind.__module__.partition(".")[0] for kind in type(frame).__mro__)
    return next((root for root in roots if root in _READERS), None)


def numbers(frame: Any, categorical: Collection[int] = ()) -> Array:
    """A frame in this process as a matrix of floats, with NaN for a missing value.

    Columns of one float type are shared, not copied. A mostly sparse frame stays sparse. One with
    categorical columns is a `Categorical`; those at the positions `categorical` count as such.
    """
    if (maker := _maker(frame)) is None:
        return np.asarray(frame, np.float64)
    types = frame.schema.types if maker == "pyarrow" else list(frame.dtypes)
    if not (categorical or any(map(_is_categorical, set(types)))):
        return _READERS[maker](frame, types)
    variables, values = _by_columns(frame, types, categorical)
    if not len(frame):  # Dask learns the width from an empty frame, and needs an array for that
        return sp.csr_array((0, variables.starts[-1]))
    return Categorical.of_columns(variables, values, len(frame))


def declared(frame: Any) -> Variables | None:
    """The variables of a Dask frame, if any of them is categorical."""
    if not any(map(_is_categorical, types := list(frame.dtypes))):
        return None
    return _by_columns(frame._meta, types, ())[0]


def _is_categorical(dtype: Any) -> bool:
    kind = type(getattr(dtype, "pyarrow_dtype", dtype)).__name__
    return kind in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")


def _by_columns(
    frame: Any, types: list[Any], categorical: Collection[int]
) -> tuple[Variables, list[Any]]:
    """The variables, and the values of each as `Categorical.of_columns` takes them."""
    maker, labels, levels = _maker(frame), list(np.asarray(names(frame))), {}
    values: list[Any] = []
    columns = (column for _, column in frame.items()) if maker == "pandas" else frame
    columns = frame.columns if maker == "pyarrow" else columns
    for j, (name, dtype, column) in enumerate(zip(labels, types, columns, strict=True)):
        if j in categorical or _is_categorical(dtype):
            codes, levels[j] = _factorised(name, column)
            values.append(codes)
        elif maker == "pandas":
            values.append((_nonzeros if _stores_nonzeros(dtype) else _pandas_column)(name, column))
        elif maker == "polars":
            values.append(_from_polars(column.to_frame(), [dtype])[:, 0])
        else:
            values.append(_arrow_column(name, column))
    return Variables(labels, levels), values


def _factorised(name: Any, column: Any) -> tuple[NDArray[Any], list[Any]]:
    """A column's codes and levels. Levels keep their declared order, or else are sorted."""
    codes, levels = _CODERS[_maker(column) or "pandas"](column)
    if not set(map(type, levels)) <= {str, int, float, bool}:
        levels = [level if level is None else plain_level(level) for level in levels]
    if _UNKNOWN in levels:
        raise ValueError(f"the categories of column {name!r} are not known; pass X.categorize()")
    # An Arrow dictionary may hold a value twice, or a missing one.
    distinct = dict.fromkeys(level for level in levels if level is not None and level == level)
    if len(distinct) < len(levels):
        places = {level: code for code, level in enumerate(distinct)}
        codes = np.array([*(places.get(level, -1) for level in levels), -1])[codes]
    if len(codes) and codes.min() < 0:
        raise ValueError(
            f"column {name!r} contains a missing value; fill it in, or give it a level of its own"
        )
    return codes, list(distinct)


def _pandas_codes(column: Any) -> tuple[NDArray[Any], list[Any]]:
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _arrow_codes(column.array.__arrow_array__())
    coded = (column if _is_categorical(column.dtype) else column.astype("category")).array
    return coded.codes, coded.categories.tolist()


def _polars_codes(column: Any) -> tuple[NDArray[Any], list[Any]]:
    import polars

    if isinstance(column.dtype, polars.Enum):
        codes, levels = column.to_physical().cast(polars.Int32), column.dtype.categories
    else:  # all of a process's `Categorical` columns share their categories
        levels = column.drop_nulls().unique()
        levels = (levels.cast(polars.String) if _is_categorical(column.dtype) else levels).sort()
        old = levels.cast(column.dtype).to_physical()
        new = polars.Series(range(len(levels)), dtype=polars.Int32)
        codes = column.to_physical().replace_strict(old, new, default=-1)
    return codes.fill_null(-1).to_numpy(), levels.to_list()


def _arrow_codes(column: Any) -> tuple[NDArray[Any], list[Any]]:
    coded = column if _is_categorical(column.type) else column.dictionary_encode()
    coded = coded.combine_chunks() if hasattr(coded, "chunks") else coded
    return coded.indices.cast("int32").fill_null(-1).to_numpy(), coded.dictionary.to_pylist()


_CODERS = {"pandas": _pandas_codes, "polars": _polars_codes, "pyarrow": _arrow_codes}


def _not_numeric(name: Any, dtype: Any) -> ValueError:
    return ValueError(
        f"column {name!r} is not numeric (its type is {dtype}); "
        "cast it to a categorical type, as with .astype('category'), if it holds levels; "
        "otherwise convert it to numbers, or drop it from X"
    )


def _from_polars(frame: Any, types: list[Any]) -> Array:
    import polars

    for name, dtype in frame.schema.items():
        if not (dtype.is_numeric() or dtype in (polars.Boolean, polars.Null)):
            raise _not_numeric(name, dtype)
    narrow = set(types) == {polars.Float32}
    return frame.cast(polars.Float32 if narrow else polars.Float64).to_numpy()


def _from_arrow(table: Any, types: list[Any]) -> Array:
    narrow = all(dtype == "float32" for dtype in types)
    X = np.empty(table.shape, np.float32 if narrow else np.float64, order="F")
    for j, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        X[:, j] = _arrow_column(name, column)
    return X


def _arrow_column(name: Any, column: Any) -> NDArray[Any]:
    from pyarrow import types

    kinds = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    if not any(is_kind(column.type) for is_kind in kinds):
        raise _not_numeric(name, column.type)
    # A safe cast would refuse whole numbers above 2^53, which every other kind of X rounds.
    return column.cast("float64", safe=False).to_numpy(zero_copy_only=False)


def _from_pandas(frame: Any, types: list[Any]) -> Array:
    distinct = set(types)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in distinct):
        return frame.to_numpy(np.float32 if distinct == {np.dtype("float32")} else np.float64)
    if 2 * sum(map(_stores_nonzeros, types)) > len(types):
        rows, values = zip(*(_nonzeros(*item) for item in frame.items()), strict=True)
        parts = np.concatenate(values), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        return sp.csc_array(parts, shape=frame.shape).tocsr()
    X = np.empty(frame.shape, order="F")
    for j, item in enumerate(frame.items()):
        X[:, j] = _pandas_column(*item)
    return X


def _stores_nonzeros(dtype: Any) -> bool:
    """Whether this is a sparse type whose gaps are zeros. By default a float's are NaN."""
    fill = getattr(dtype, "fill_value", None)
    return isinstance(fill, Real | np.bool_) and dtype.kind in "biuf" and not fill


def _nonzeros(name: Any, column: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    if _stores_nonzeros(column.dtype):
        return column.array.sp_index.indices, column.array.sp_values.astype(np.float64)
    values = _pandas_column(name, column)
    return np.flatnonzero(values), values[values != 0]


def _pandas_column(name: Any, column: Any) -> NDArray[Any]:
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _arrow_column(name, column.array.__arrow_array__())
    if hasattr(column.dtype, "fill_value"):
        column = column.sparse.to_dense()
    numeric = column.dtype.kind in "biuf"
    if column.dtype == np.dtype(object):  # as after a transpose or a database read
        kinds = set(map(type, column.dropna()))
        numeric = all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds)
    if not numeric:
        raise _not_numeric(name, column.dtype)
    return column.to_numpy(np.float64, na_value=np.nan)


_READERS = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}


class Digest(NamedTuple):
    """Hashes of a run of rows. They tell the same rows in another order from other rows."""

    length: int
    #: The sum of the rows' hashes, and the same with each times its position, both modulo 2^64.
    content: int
    order: int

    @classmethod
    def of(cls, rows: Any) -> "Digest":
        """The digest of a pandas index, or of the rows of an array."""
        import pandas as pd

        if sp.issparse(rows := rows.tocsr() if isinstance(rows, Categorical) else rows):
            rows = rows @ np.cos(np.arange(rows.shape[1]))
        if not isinstance(rows, pd.Index):
            rows = pd.DataFrame(rows)
        elif rows.inferred_type == "integer":  # a hash depends on the type, and a label does not
            rows = rows.astype(np.float64)
        hashes = pd.util.hash_pandas_object(rows, index=False).to_numpy()
        positions = np.arange(len(hashes), dtype=np.uint64)
        return cls(len(hashes), int(hashes.sum()), int(hashes @ positions))

    def then(self, later: "Digest") -> "Digest":
        """The digest of these rows followed by `later`."""
        content = self.content + later.content
        order = self.order + later.order + self.length * later.content
        return Digest(self.length + later.length, content % 2**64, order % 2**64)
