"""The fused kernel compiles for real cards, which needs none."""

import re
import subprocess

import numpy as np
import pytest

import proxfit as pf
from proxfit.backends import device_dense, sweeps
from tests.backends.helpers import make

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.compiler import ASTSource, make_backend  # noqa: E402
from triton.runtime.jit import create_function_from_signature  # noqa: E402

from proxfit.backends import triton_kernel  # noqa: E402


class Builder:
    """Stands in for the kernel, and compiles it for the very arguments that it is launched with."""

    def __init__(self, kernel, capability, built):
        self.kernel, self.target, self.built = kernel, GPUTarget("cuda", capability, 32), built

    def __getitem__(self, grid):
        return self.build

    def build(self, *arguments, **options):
        kernel, backend = self.kernel, make_backend(self.target)
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        options, *rest = kernel._pack_args(backend, options, *bind(*arguments, **options))
        self.built.append(triton.compile(ASTSource(kernel, *rest), self.target, vars(options)))


@pytest.mark.parametrize(
    ("capability", "loss", "dtype", "columns", "by_row"),
    [
        (90, "logistic", torch.float32, 512, True),
        (80, "poisson", torch.bfloat16, 100, False),
        (90, "multinomial", torch.float32, 512, True),
        (80, "multinomial", torch.float64, 20, False),
    ],
)
def test_it_compiles(capability, loss, dtype, columns, by_row, monkeypatch, tmp_path):
    X, y, weight, offset = make(loss, p=columns)
    X = torch.tensor(X if by_row else np.asfortranarray(X)).to(dtype)
    extra = (weight, offset) if loss == "poisson" else ()
    problem, built = pf.Problem(X, y, loss, None, *extra), []

    def build_only(design, formula, *arguments):
        sweeps._launch(design, *arguments)

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    for name in ("sweep", "sweep_classes"):
        kernel = getattr(triton_kernel, name)
        monkeypatch.setattr(triton_kernel, name, Builder(kernel, capability, built))
    monkeypatch.setattr(device_dense.sweeps, "takes", lambda *_: True)
    monkeypatch.setattr(device_dense.sweeps, "by_kernel", build_only)
    problem.objective(np.zeros(problem.coef_shape))
    problem.rows.sum(lambda block: block.design.moments(block.weight))

    assert len(built) >= 2
    assert bool(re.search(r"mma\.sync.*f64", built[0].asm["ptx"])) == (loss == "multinomial")
    for kernel in built:
        ptx = kernel.asm["ptx"]
        assert f"sm_{capability}" in ptx and re.search(r"[fm]ma\.\S*f64", ptx)
        assert not re.search(r"\b(atom|red)\.|(add|mul|div)\.\w*\.?f32", ptx)
        # Some cards give a program only 99 kB of shared memory. Registers overflow to the stack.
        assert kernel.metadata.shared <= 99 * 1024 and stack_bytes(kernel, tmp_path) <= 512


def stack_bytes(kernel, folder):
    (path := folder / "kernel.cubin").write_bytes(kernel.asm["cubin"])
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", path])
    return int(re.search(rb"STACK:(\d+)", usage)[1])
