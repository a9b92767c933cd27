"""What the shape functions share. They leave most checks to the library, when the program runs."""

from collections.abc import Sequence
from typing import Any

import torch


def broadcast(*shapes: Sequence[int]) -> Any:
    return torch.broadcast_shapes(*shapes)  # type: ignore[no-untyped-call]


def like(x: Any) -> Any:
    return None if x is None else x.new_empty(x.shape)


def result(out: Any, first: Any, shape: Sequence[int], dtype: torch.dtype | None = None) -> Any:
    return first.new_empty(shape, dtype=dtype) if out is None else like(out)


def gradient(given: Any, of: Any, is_needed: bool) -> Any:
    return like(of if given is None and is_needed else given)


def require_axes(least: int, most: int, **tensors: Any) -> None:
    for name, x in tensors.items():
        if not least <= x.ndim <= most:
            wanted = least if least == most else f"{least} to {most}"
            raise ValueError(f"{name} is {tuple(x.shape)}; it must have {wanted} axes")
