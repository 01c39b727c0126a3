"""Keeps loadertop's own process from taking the job's cores."""

import os


def keep_numpy_to_one_thread() -> None:
    """Its BLAS starts a thread for each core, and each spins for a while. Call it once no job is left to inherit it."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
