"""A public call's arguments, as an operator takes them. torch.compile traces all this."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from .. import _core, _dtypes, _tables, _torch
from .._devices import find_device
from .._foreign import check_option, export_array, to_number
from ._operator import Operator

DETOURS: dict[str, Callable[..., Any]] = {}


def detour(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives it the public calls of its name that PyTorch has to see, with the C module's arguments.

    It returns None for those that no operator can serve.
    """
    return DETOURS.setdefault(function.__name__, function)


def wants_gradient(x: object) -> bool:
    return isinstance(x, torch.Tensor) and x.requires_grad and torch.is_grad_enabled()


def can_serve(op: Operator, *operands: object) -> bool:
    """Whether the results are PyTorch's. Refuses a call that would lose a gradient."""
    tensors, wanting, kept = [], [], []
    for name, x in zip(op.tensor_names, operands, strict=True):
        if x is None:
            continue
        if isinstance(x, torch.Tensor):
            tensors.append(name)
            if x.requires_grad and torch.is_grad_enabled():
                wanting.append((x, name))
        elif isinstance(x, _core.TensorBase):
            kept.append(name)
    outputs = [name for name, place in op.output_places if operands[place] is not None]
    for x, name in wanting:
        if outputs or name not in op.differentiable:
            _torch.refuse_gradient(x, name)
    if kept and wanting:
        raise ValueError(
            f"{kept[0]} is a portile.Tensor, so the result would be one too, and another "
            f"argument's gradient would be lost; pass {kept[0]}.torch(), or detach the other"
        )
    return bool(tensors) and not kept and all(name in tensors for name in outputs)


def serve(op: Operator, operands: Sequence[Any], *options: object) -> Any:
    named = zip(operands, op.tensor_names, strict=True)
    tensors = [as_tensor(x, name, name in op.tables) for x, name in named]
    results = op(*tensors, *options)
    is_single = isinstance(results, torch.Tensor)
    returned = [results] if is_single else list(results)
    for i, (_, place) in enumerate(op.output_places):
        if operands[place] is not None:
            returned[i] = operands[place].copy_(returned[i])
    return returned[0] if is_single else tuple(returned)


def as_tensor(x: Any, name: str, is_table: bool = False) -> Any:
    """Other arrays are copied, as autograd couldn't tell if they changed."""
    if x is None or isinstance(x, torch.Tensor):
        return x
    if _torch.is_compiling() and isinstance(x, np.ndarray):
        return torch.from_numpy(x).clone()
    if is_table:
        is_list = isinstance(x, (list, tuple, range))
        if is_list and (_torch.is_compiling() or any(isinstance(n, torch.SymInt) for n in x)):
            return torch.tensor(x, device="cpu")
        return torch.from_numpy(_tables.export_table(x, name))
    array = x if isinstance(x, _core.TensorBase) else export_array(x, name, False)
    if not isinstance(array, np.ndarray):
        return copy_of(x)
    _dtypes.dtype_code(array.dtype, name, "mask" if name.endswith("mask") else "float")
    distinct = tuple(slice(None if stride else 1) for stride in array.strides)
    return copy_of(array[distinct]).expand(array.shape)


def copy_of(x: object) -> Any:
    # A tracer takes what passes through lift_fresh for a constant.
    return torch.ops.aten.lift_fresh(from_dlpack(_core.upload(x, find_device("cpu"))))


def number(value: Any, name: str) -> Any:
    if isinstance(value, (float, int, torch.SymFloat, torch.SymInt)):
        return float(value)
    return to_number(value, name)


def optional_number(value: Any, name: str) -> Any:
    return None if value is None else number(value, name)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, (int, torch.SymBool)):
        check_option(value, name)
    return bool(value)


def integer(value: Any, name: str) -> Any:
    """A symbolic one stays so. Whatever the library does with a huge one, it does with 2^61."""
    if isinstance(value, torch.SymInt):
        return value
    if not isinstance(value, int):
        check_option(value, name)
        if not hasattr(value, "__index__"):
            raise TypeError(f"{name} is {value!r}; it must be an integer")
        value = operator.index(value)
    return 2**61 if value > 2**61 else -(2**61) if value < -(2**61) else value + 0


def product_options(alpha: object, beta: object, dtype: object, precision: object) -> Any:
    if dtype is not None and not isinstance(dtype, torch.dtype):
        dtype = getattr(torch, _dtypes.NAMES[_dtypes.dtype_code(dtype, "out_dtype", "float")])
    return number(alpha, "alpha"), number(beta, "beta"), dtype, precision_name(precision)


def precision_name(precision: object) -> str:
    if not isinstance(precision, str):
        raise TypeError(f"precision is {precision!r}; it must be 'default', 'ieee' or 'tf32'")
    return precision
