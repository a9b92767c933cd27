"""The library's type codes, and what NumPy and PyTorch call them."""

from contextlib import suppress
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _core

NAMES = {code: name for code, _, name in _core.list_dtypes()}
CODES = {name: code for code, *names in _core.list_dtypes() for name in names}
F32, F16, BF16, I32, BOOL = (CODES[name] for name in ("f32", "f16", "bf16", "i32", "bool"))

# The types that an argument may have, by its use.
Use: TypeAlias = Literal["float", "mask", "table", "any"]
SUITED = {
    "float": (F32, F16, BF16),
    "mask": (F32, F16, BF16, BOOL),
    "table": (I32,),
    "any": tuple(NAMES),
}
ONLY = {"key_mask": "bool", "state": "float32"}  # their operation refuses the other suited types


def name_of(dtype: Any) -> str:
    if isinstance(dtype, np.dtype):
        return str(dtype.type.__name__).removesuffix("_")  # NumPy 1 has "bool_"
    if isinstance(dtype, str) and dtype in CODES:
        return dtype
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    with suppress(TypeError, ValueError):
        return str(np.dtype(dtype).name)
    return str(dtype)


def dtype_code(dtype: object, argument: str, use: Use) -> int:
    name = name_of(dtype)
    if CODES.get(name) in SUITED[use]:
        return CODES[name]
    choices = " or ".join(", ".join(NAMES[code] for code in SUITED[use]).rsplit(", ", 1))
    problem = f"{argument} is {name}, but it must be {ONLY.get(argument, choices)}"
    if argument.endswith("dtype") or argument in ("out", "state") or use == "table":
        raise TypeError(problem)
    if ("int" in name and use == "mask") or argument == "key_mask":
        raise TypeError(f"{problem}; to keep the keys where it isn't 0, pass {argument} != 0")
    if "int" in name and use == "any":
        raise TypeError(f"{problem}; convert it with .astype(numpy.int32) or PyTorch's .int()")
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
