"""Tables of lengths, pages and starts: any integers on the host, as the library's int32."""

from typing import Any

import numpy as np

from . import _dtypes, _torch
from ._foreign import export_array
from ._types import Array

LEAST, GREATEST = -(2**31), 2**31 - 1


def not_integers(name: str, dtype: object) -> TypeError:
    return TypeError(f"{name} is {_dtypes.name_of(dtype)}, but it must hold integers")


def unnest(value: Any, name: str) -> Any:
    """Nested lists of Python's integers."""
    if isinstance(value, list | tuple | range):
        return [entry if type(entry) is int else unnest(entry, name) for entry in value]
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must hold only integers, not {value!r}")
    return int(value) if isinstance(value, int) else read_integers(value, name).tolist()


def read_list(value: object, name: str) -> Array:
    # Left to itself, NumPy makes floats of an empty list and of some large integers.
    table = np.array(unnest(value, name), object)
    if any(type(entry) is list for entry in table.flat):
        raise TypeError(f"{name} must have rows of one length")
    return table


def read_integers(value: Any, name: str) -> Array:
    if isinstance(value, list | tuple | range | int):
        return read_list(value, name)
    table = export_array(value, name, False)
    if _torch.is_tensor(value) and value.is_floating_point():
        raise not_integers(name, value.dtype)
    if not isinstance(table, np.ndarray):
        try:
            table = value.numpy(force=True) if _torch.is_tensor(value) else np.from_dlpack(value)
        except (BufferError, RuntimeError) as error:  # NumPy lacks its type
            raise TypeError(f"{name} must hold integers: {error}") from error
    if table.dtype.kind not in "iu":
        raise not_integers(name, table.dtype)
    return table


def narrow(table: Array) -> Array | None:
    """None if an entry doesn't fit."""
    if table.size and not LEAST <= int(table.min()) <= int(table.max()) <= GREATEST:
        return None
    return table.astype(np.int32)


def export_table(value: object, name: str) -> Array:
    """An entry that doesn't fit stays a bad one, and is no error: unused ones may hold anything."""
    # Decoding passes such a list for each token, and the general way costs as much as a launch.
    if type(value) is list and all(type(n) is int and LEAST <= n <= GREATEST for n in value):
        return np.array(value, np.int32)
    table = read_integers(value, name)
    if (narrowed := narrow(table)) is not None:
        return narrowed
    # Starts must keep their order. No length is that great, but a page of that number may exist.
    too_great = -1 if name == "page_table" else GREATEST
    wide = table.astype(np.float64) if table.dtype != object else table
    return np.where(wide > GREATEST, too_great, np.maximum(wide, LEAST)).astype(np.int32)


def narrow_exactly(value: object, name: str) -> Array:
    if (narrowed := narrow(read_integers(value, name))) is None:
        raise ValueError(f"{name} doesn't fit int32")
    return narrowed
