import os
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def alone():
    """No test depends on those before it, through NumPy's own generator or open figures."""
    np.random.seed(0)
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture(scope="session")
def data_folder():
    """The real data sets, which are not part of the project."""
    folder = os.environ.get("PROXFIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real data sets: set PROXFIT_DATA to their folder")
    return Path(folder).resolve()
