"""Block-sparse operations, in the format and with the calls of `triton.ops.blocksparse`."""

from __future__ import annotations

from typing import Any, SupportsIndex, overload

from . import _core
from ._devices import DeviceLike, find_device
from ._layout import Layout, LayoutLike
from ._types import Array, Operand, OutT, TensorT

__all__ = ["matmul"]

MODES = {"sdd": 1, "dsd": 2, "dds": 3}


class matmul:  # noqa: N801
    """A product of which one matrix is block-sparse. Build it once, and call it many times.

    The mode's letters are (result, a, b), and "s" marks the sparse one. Dense arrays are
    (Z, H, rows, cols). The sparse one is (Z, nnz, block, block), ordered by head, block row and
    block column. `layout` is a 0/1 array (H, block rows, block cols) that describes it as stored;
    a layout of one head serves any number of heads.
    """

    def __init__(
        self,
        layout: LayoutLike,
        block: SupportsIndex,
        mode: str,
        device: DeviceLike = None,
        trans_a: bool = False,
        trans_b: bool = False,
        trans_c: bool = False,
    ) -> None:
        if not isinstance(mode, str) or mode not in MODES:
            raise ValueError(f"mode is {mode!r}; it must be 'sdd', 'dsd' or 'dds'")
        self._mode = mode
        self._device = device
        self._transposes = (bool(trans_a), bool(trans_b), bool(trans_c))
        self._layouts = Layout(layout, block)
        # Building it now reports a bad block size or device here, and not at the first call.
        self._layouts.build(find_device("cpu" if device is None else device))

    def __reduce__(self) -> tuple[type[matmul], tuple[object, ...]]:
        layout = self._layouts
        return type(self), (layout.mask, layout.block, self._mode, self._device, *self._transposes)

    @overload
    def __call__(self, a: Operand, b: Operand, out: OutT) -> OutT: ...
    @overload
    def __call__(self, a: Array, b: Array, out: None = ...) -> Array: ...
    @overload
    def __call__(self, a: TensorT, b: TensorT, out: None = ...) -> TensorT: ...
    @overload
    def __call__(self, a: Operand, b: Operand, out: Operand | None = ...) -> Any: ...
    def __call__(self, a: Operand, b: Operand, out: Operand | None = None) -> Any:
        """The product, in `out` if that is given."""
        return _core.blocksparse_matmul(
            a, b, out, self._device, self._layouts, MODES[self._mode], self._transposes
        )
