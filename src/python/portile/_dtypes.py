"""The library's type codes, and what NumPy and PyTorch call them."""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from . import _core

NAMES = {code: name for code, _, name in _core.list_dtypes()}
CODES = {name: code for code, *names in _core.list_dtypes() for name in names}
F32, BF16 = CODES["f32"], CODES["bf16"]


def name_of(dtype: Any) -> str:
    if isinstance(dtype, np.dtype):
        return str(dtype.type.__name__)
    if isinstance(dtype, str) and dtype in CODES:
        return dtype
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    with suppress(TypeError, ValueError):
        return str(np.dtype(dtype).name)
    return str(dtype)


def dtype_code(dtype: object, argument: str) -> int:
    name = name_of(dtype)
    if name in CODES:
        return CODES[name]
    *others, last = NAMES.values()
    problem = f"{argument} is {name}, but Portile takes {', '.join(others)} and {last}"
    if argument.endswith("dtype") or argument == "out":
        raise TypeError(f"{problem}; use one of those")
    raise TypeError(f"{problem}; convert it with .astype(numpy.float32) or PyTorch's .float()")


@cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    if code != BF16:
        return np.dtype(NAMES[code])
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(
            "NumPy has no bfloat16 of its own; install ml_dtypes, or ask for float32"
        ) from None
    return np.dtype(ml_dtypes.bfloat16)
