"""A caller's layout, checked once and built on each device where it is used."""

from __future__ import annotations

import base64
import math
import operator
import zlib
from functools import lru_cache
from typing import Any, NamedTuple, SupportsIndex, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core, _torch
from ._foreign import check_option
from ._types import SupportsDLPack

LayoutLike: TypeAlias = "ArrayLike | SupportsDLPack"
LARGEST_C_INT = 2**31 - 1
MODES = ("sdd", "dsd", "dds")  # in the order of the library's codes, from 1


def read_mask(layout: Any) -> NDArray[np.uint8]:
    check_option(layout, "layout")
    if _torch.is_tensor(layout):
        layout = layout.detach().cpu()
        layout = layout.double() if layout.is_floating_point() else layout
    if hasattr(layout, "__dlpack__") and not hasattr(layout, "__array__"):
        layout = np.from_dlpack(layout)
    mask = np.asarray(layout)
    if mask.dtype.kind not in "biu" and not (
        mask.dtype.kind == "f" and np.isin(mask, (0, 1)).all()
    ):
        raise TypeError(f"layout is {mask.dtype}; pass integers or booleans, such as layout != 0")
    if mask.ndim not in (2, 3):
        raise ValueError(
            f"layout is {mask.shape}; it must be (heads, block rows, block cols), "
            "or (block rows, block cols) for one head"
        )
    strays = mask[(mask != 0) & (mask != 1)]
    if strays.size > 0:
        raise ValueError(f"layout holds {strays[0]}; each entry must be 0 or 1")
    return np.array(mask, np.uint8, order="C", ndmin=3)


class Layout(dict["_core.DeviceHandle", "_core.LayoutHandle"]):
    """Maps a device to the library's layout there."""

    def __init__(self, layout: LayoutLike, block: SupportsIndex) -> None:
        self.mask = read_mask(layout)
        self.block = operator.index(block)
        self.nnz = int(np.count_nonzero(self.mask))
        if abs(self.block) > LARGEST_C_INT:
            raise ValueError(f"block is {self.block}; it must be 8, 16, 32, 64 or 128")
        # An operator takes this in its place. It holds the whole layout, so it serves any process.
        bits = base64.b64encode(zlib.compress(np.packbits(self.mask).tobytes(), 1)).decode()
        self.name = ",".join(map(str, (self.block, *self.mask.shape, bits)))
        layouts[id(self)] = named[self.name] = self

    def build(self, device: _core.DeviceHandle) -> _core.LayoutHandle:
        return self.setdefault(device, _core.create_layout(device, self.mask, self.block))

    __missing__ = build

    def count_heads(self, blocks: int, otherwise: int) -> int:
        """In an array of so many blocks. One head with no block doesn't tell."""
        if len(self.mask) != 1:
            return len(self.mask)
        return blocks // self.nnz if self.nnz else otherwise


layouts: WeakValueDictionary[int, Layout] = WeakValueDictionary()
named: WeakValueDictionary[str, Layout] = WeakValueDictionary()


@lru_cache(maxsize=256)
def rebuild_layout(name: str) -> Layout:
    """For a name whose operation is gone, as in a program that was loaded."""
    try:
        block, *lengths, bits = name.split(",")
        shape = [int(length) for length in lengths]
        packed = np.frombuffer(zlib.decompress(base64.b64decode(bits)), np.uint8)
        return Layout(np.unpackbits(packed)[: math.prod(shape)].reshape(shape), int(block))
    except (ValueError, zlib.error) as error:
        raise ValueError(f"layout is {name[:40]!r}, which names no layout") from error


def find_layout(name: str | None) -> Any:
    if name is None:
        return None
    layout = named.get(name)
    return rebuild_layout(name) if layout is None else layout


def forget_lost_devices() -> None:
    alive = [layout for reference in layouts.valuerefs() if (layout := reference()) is not None]
    for device in filter(_core.is_lost, {device for layout in alive for device in list(layout)}):
        for layout in alive:
            layout.pop(device, None)


class Product(NamedTuple):
    """A block-sparse product, as the C module reads it."""

    layout: Layout
    mode: int
    trans_a: bool
    trans_b: bool
    trans_c: bool

    @property
    def letters(self) -> str:
        return MODES[self.mode - 1]
