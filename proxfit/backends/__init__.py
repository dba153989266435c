"""How X is stored and multiplied: the only code that knows dense, sparse, GPU or Dask."""

from typing import Any

from proxfit.backends.design import Design
from proxfit.backends.device import callers_stream, check_devices
from proxfit.backends.device_sparse import DeviceSparse
from proxfit.backends.kinds import as_design, is_foreign, is_lazy, shared
from proxfit.backends.portable import (
    classes_of,
    encode_labels,
    host_matrix,
    linear,
    lookup,
    map_rows,
    sum_rows,
)
from proxfit.backends.rows import Block, Local, Rows, draw, make_block

__all__ = [
    "Block",
    "Design",
    "Local",
    "Rows",
    "as_design",
    "callers_stream",
    "check_devices",
    "classes_of",
    "draw",
    "encode_labels",
    "for_refits",
    "host_matrix",
    "is_foreign",
    "is_lazy",
    "linear",
    "load",
    "lookup",
    "map_rows",
    "shared",
    "sum_rows",
]


def load(X: Any, y: Any, sample_weight: Any, offset: Any, *, split: bool = True) -> Rows:
    """The rows of a problem. Without `split` they stay in one block."""
    if not isinstance(X, Design):
        check_devices(X, y=y, sample_weight=sample_weight, offset=offset)
    if not is_lazy(X):
        design = as_design(X)
        block, kept = make_block(design, y, sample_weight, offset)
        model = X if design.device is None and is_foreign(X) else None
        return Local(block, kept, split=split, length=design.shape[0], model=model)
    if not split:
        raise ValueError("a Dask X needs a loss that is a sum over rows; pass X.compute()")
    from proxfit.backends.remote import Remote

    return Remote.of(X, y, sample_weight, offset)


def for_refits(X: Any, rows: Rows) -> Any:
    """X as further problems can take it with no new copy, given the `rows` loaded from it."""
    if isinstance(rows, Local) and isinstance(design := rows.whole.design, DeviceSparse):
        return DeviceSparse(design.X) if design.X.shape[0] == rows.length else as_design(X)
    return shared(X)
