"""What the code for a card launches, moves and transfers, counted on CPU tensors.

The fused kernel runs in Triton's interpreter, which must be on before Triton is imported.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves
from triton.runtime import interpreter

from proxfit.backends import kinds, triton_kernel
from proxfit.solvers.newton import method
from proxfit.solvers.newton.engine import Engine

#: Calls that would copy between the host and a card, or wait for it.
DOWNLOADS = {"numpy", "item", "tolist", "nonzero", "__bool__", "__float__", "__int__"}
UPLOADS = {"asarray", "as_tensor", "tensor"}
#: Operations that are not views, and yet start no kernel.
FREE = {"empty", "new_empty", "empty_like", "_unsafe_view", "_local_scalar_dense"}


@dataclass
class Counts:
    """Each PyTorch operation counts as one launch, which reads and writes all its arrays once."""

    launches: int = 0
    bytes: int = 0
    transfers: int = 0
    #: The transfers of each Newton iteration, for its Hessian and its search. Those on the sample
    #: that a tall fit starts from are among them.
    iterations: list[int] = field(default_factory=list)


class _Operations(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **(kwargs or {})), function.overloadpacket.__name__
        if not (function.is_view or name in FREE):
            read = (result, args[1:]) if name == "index_select" else args
            arrays = (a for a in tree_leaves((read, result)) if isinstance(a, torch.Tensor))
            self.counts.launches += 1
            self.counts.bytes += sum(array.nbytes for array in arrays)
        return result


class _Transfers(TorchFunctionMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.__name__
        upload = name in UPLOADS and not isinstance(args[0], torch.Tensor)
        self.counts.transfers += upload or name in DOWNLOADS
        return function(*args, **(kwargs or {}))


@contextmanager
def counting() -> Iterator[Counts]:
    """Count what PyTorch does within this, and every byte that the kernel loads or stores."""
    counts, builder, executor = Counts(), interpreter.InterpreterBuilder, interpreter.GridExecutor
    load, store, run = builder.create_masked_load, builder.create_masked_store, executor.__call__

    def moved(pointers: Any, mask: Any) -> None:
        size = max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
        counts.bytes += size * np.count_nonzero(mask.data)

    def loading(self: Any, pointers: Any, mask: Any, *rest: Any) -> Any:
        moved(pointers, mask)
        return load(self, pointers, mask, *rest)

    def storing(self: Any, pointers: Any, values: Any, mask: Any, *rest: Any) -> Any:
        moved(pointers, mask)
        return store(self, pointers, values, mask, *rest)

    def launching(*args: Any, **options: Any) -> Any:
        counts.launches += 1
        with _disable_current_modes(), torch._C.DisableTorchFunction():  # the interpreter's copies
            return run(*args, **options)

    # The transfers when the present iteration began, less any that it made in an earlier call.
    began = spent = 0

    def advancing(*args: Any, advance: Any = Engine.advance) -> Any:
        nonlocal began, spent
        began = counts.transfers - spent
        solved = advance(*args)
        spent = counts.transfers - began
        return solved

    def searching(*args: Any, search: Any = method._search) -> Any:
        nonlocal began
        found = search(*args)
        counts.iterations.append(counts.transfers - began)
        began = counts.transfers
        return found

    with ExitStack() as stack:
        stack.enter_context(patch.object(Engine, "advance", advancing))
        stack.enter_context(patch.object(method, "_search", searching))
        stack.enter_context(patch.object(builder, "create_masked_load", loading))
        stack.enter_context(patch.object(builder, "create_masked_store", storing))
        stack.enter_context(patch.object(executor, "__call__", launching))
        stack.enter_context(_Transfers(counts))
        stack.enter_context(_Operations(counts))
        yield counts


@contextmanager
def as_on_a_card(tile_values: int = triton_kernel.WARP_VALUES) -> Iterator[None]:
    """CPU tensors take a card's route. Larger tiles make the interpreter faster."""
    with (
        patch.object(kinds, "SHARE_CPU_TENSORS", False),
        patch.object(triton_kernel, "WARP_VALUES", tile_values),
    ):
        yield
