"""The folder of real data sets that the scripts here take, and how to read one."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp


def add_folder(parser: argparse.ArgumentParser) -> None:
    """Give a script the option `--data FOLDER`."""
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the real data sets (.npz)")


def missing(folder: Path | None) -> str | None:
    """Why checks that need the real data must be skipped, or None."""
    if folder is None:
        return "no folder of real data sets was given (--data FOLDER)"
    return None if folder.is_dir() else f"the data folder {folder} does not exist"


def load(folder: Path, name: str) -> tuple[Any, np.ndarray]:
    """X, dense or CSR, and y."""
    with np.load(folder / f"{name}.npz", allow_pickle=False) as file:
        if "X" in file:
            return file["X"], file["y"]
        parts = file["data"], file["indices"], file["indptr"]
        return sp.csr_matrix(parts, shape=tuple(file["shape"])), file["y"]
