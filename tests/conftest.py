import gc
import os

import pytest
from support.commands import OUTSIDE_INFLUENCES

# Its threads spin for a while in each of the hundreds of processes that load NumPy.
os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_collection_finish():
    gc.freeze()  # torch's and Textual's objects, which every full collection would go through


@pytest.fixture(autouse=True)
def _own_world(tmp_path, monkeypatch):
    """Each test has its own working folder and settings, and no environment that picks an interpreter."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in OUTSIDE_INFLUENCES:
        monkeypatch.delenv(name, raising=False)
