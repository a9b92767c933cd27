"""Operands other than plain NumPy arrays and portile.Tensor, which the C module reads itself."""

import sys
from typing import Any

import numpy as np

from . import _core, _torch

HOST_MEMORY_KINDS = (1, 3, 11)  # DLPack's plain, CUDA-pinned and ROCm-pinned


def export_dlpack(value: Any, name: str, is_output: bool) -> object:
    if (
        hasattr(value, "__dlpack_device__")
        and value.__dlpack_device__()[0] not in HOST_MEMORY_KINDS
    ):
        raise TypeError(
            f"{name} is in another library's device memory; copy it to the CPU, and use "
            "portile.to_device to keep data on a GPU"
        )
    try:
        try:
            capsule = value.__dlpack__(max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1.0
            capsule = value.__dlpack__()
    except BufferError as error:
        raise TypeError(f"{name} can't be shared through DLPack: {error}") from error
    if is_output and _core.lacks_version(capsule):
        raise ValueError(
            f"{name} comes through DLPack from before 1.0, which can't say whether it is "
            "read-only; pass a NumPy array or a PyTorch tensor over its memory"
        )
    return capsule


def export_array(value: object, name: str, is_output: bool) -> object:
    """A NumPy array or a DLPack capsule over the same memory."""
    if _torch.is_tensor(value):
        return _torch.export(value, name, is_output)
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; pass {name}.filled()")
    if isinstance(value, np.ndarray) or (isinstance(value, np.generic) and not is_output):
        return np.asarray(value)
    # It claims to have every attribute.
    if isinstance(value, getattr(sys.modules.get("torch.fx"), "Proxy", ())):
        raise TypeError(f"{name} is being traced by torch.fx, which can't record Portile's calls")
    if hasattr(value, "__dlpack__"):
        return export_dlpack(value, name, is_output)
    example = "bool" if name == "key_mask" else "numpy.float32"
    raise TypeError(
        f"{name} has the type {type(value).__name__}; pass a NumPy array, such as "
        f"numpy.asarray({name}, {example}), a PyTorch tensor or a portile.Tensor"
    )


def new_result(operand: object, shape: tuple[int, ...], dtype_code: int) -> object:
    """An array from the operand's own library, or None to leave it to NumPy."""
    return _torch.empty(shape, dtype_code) if _torch.is_tensor(operand) else None


def mark_written(out: object) -> None:
    if _torch.is_tensor(out):
        _torch.bump_version(out)


def check_option(value: object, name: str) -> None:
    """For an array that is read as a number, a flag or a layout."""
    if _torch.is_tensor(value):
        _torch.check_readable(value, name)
    elif isinstance(value, np.ma.MaskedArray) and np.any(value.mask):
        raise TypeError(f"{name} has masked entries; pass {name}.filled()")


def check_index(index: object) -> None:
    # NumPy reads booleans and arrays as masks and lists, which no view can express.
    is_mask = isinstance(index, bool) or str(getattr(index, "dtype", "")).endswith("bool")
    if is_mask or getattr(index, "ndim", 0) > 0 or not hasattr(index, "__index__"):
        raise TypeError(f"a Tensor's index is an integer, a slice, ... or None, not {index!r}")


def to_number(value: Any, name: str) -> float:
    """A real number, or an array or tensor that holds just one."""
    check_option(value, name)
    if _torch.is_tensor(value):
        _torch.check_number(value, name)
    elif isinstance(value, _core.TensorBase):
        value = np.asarray(value)
    try:
        number = value.item() if hasattr(value, "item") else value
        return float(number.__float__())
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} is {value!r}; it must be one real number") from None
