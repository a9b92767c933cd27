import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).parents[2]
DTYPES = [np.float32, np.float16, ml_dtypes.bfloat16]


def integers(*shape, dtype=np.float32, seed=0):
    """Values so small that their products and sums are exact in float32."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def wide(array):
    return array.astype(np.float64)


def assert_same(got, exact, dtype=np.float32):
    exact = np.asarray(exact)
    assert type(got) is np.ndarray
    assert (got.shape, got.dtype) == (exact.shape, dtype)
    np.testing.assert_array_equal(wide(got), wide(exact.astype(dtype)))


def run_python(*arguments, **environment):
    finished = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def run_code(code, **environment):
    return run_python("-c", textwrap.dedent(code), **environment)
