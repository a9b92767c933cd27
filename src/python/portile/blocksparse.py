"""Block-sparse operations, in the format and with the calls of `triton.ops.blocksparse`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

from . import _core, _gradients
from ._attention import run_attention, run_attention_backward
from ._devices import DeviceLike, find_device
from ._layout import MODES, Layout, LayoutLike, Product
from ._routing import routed
from ._softmax import run_softmax, run_softmax_backward
from ._types import (
    Array,
    AttentionOptions,
    DType,
    Operand,
    OutT,
    Precision,
    ProductOptions,
    Scale,
    SoftmaxOptions,
    Table,
    TensorT,
    Window,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["attention", "matmul", "softmax"]


_run_matmul = routed(_core.blocksparse_matmul, "blocksparse_matmul")
_run_matmul_backward = routed(_gradients.product_backward, "blocksparse_matmul_backward")


# Unlike plain properties, cached ones leave a subclass free to assign these names.
class _UnderLayout:
    def __init__(self, layout: LayoutLike, block: SupportsIndex, device: DeviceLike) -> None:
        self._given_layout = layout
        self._device = device
        self._layouts = Layout(layout, block)
        # Building it now reports a bad block size or device here, and not at the first call.
        self._layouts.build(find_device("cpu" if device is None else device))

    @cached_property
    def layout(self) -> Any:
        """The object that was passed. Changing it has no effect."""
        return self._given_layout

    @cached_property
    def block(self) -> int:
        return self._layouts.block

    @cached_property
    def spdims(self) -> tuple[int, ...]:
        """The layout's (heads, block rows, block cols)."""
        return self._layouts.mask.shape


class matmul(_UnderLayout):  # noqa: N801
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
        super().__init__(layout, block, device)
        transposes = bool(trans_a), bool(trans_b), bool(trans_c)
        self._product = Product(self._layouts, MODES.index(mode) + 1, *transposes)

    @cached_property
    def mode(self) -> str:
        return self._product.letters

    @cached_property
    def trans_a(self) -> bool:
        return self._product.trans_a

    @cached_property
    def trans_b(self) -> bool:
        return self._product.trans_b

    @cached_property
    def trans_c(self) -> bool:
        return self._product.trans_c

    def __reduce__(self) -> tuple[type[matmul], tuple[object, ...]]:
        layout, _, *transposes = product = self._product
        return type(self), (layout.mask, layout.block, product.letters, self._device, *transposes)

    @overload
    def __call__(
        self, a: Operand, b: Operand, out: OutT, **options: Unpack[ProductOptions]
    ) -> OutT: ...
    @overload
    def __call__(
        self, a: Array, b: Array, out: None = ..., **options: Unpack[ProductOptions]
    ) -> Array: ...
    @overload
    def __call__(
        self, a: TensorT, b: TensorT, out: None = ..., **options: Unpack[ProductOptions]
    ) -> TensorT: ...
    @overload
    def __call__(
        self, a: Operand, b: Operand, out: Operand | None = ..., **options: Unpack[ProductOptions]
    ) -> Any: ...
    def __call__(
        self,
        a: Operand,
        b: Operand,
        out: Operand | None = None,
        *,
        alpha: Scale = 1,
        beta: Scale = 0,
        out_dtype: DType | None = None,
        precision: Precision = "default",
    ) -> Any:
        """The product. The keywords are those of `portile.matmul`."""
        device, product = self._device, self._product
        return _run_matmul(a, b, out, device, product, alpha, beta, out_dtype, precision)

    def backward(
        self,
        a: Operand,
        b: Operand,
        d_out: Operand,
        *,
        needs: tuple[bool, bool] = (True, True),
        d_a: Operand | None = None,
        d_b: Operand | None = None,
        alpha: Scale = 1,
        beta: Scale = 0,
        precision: Precision = "default",
    ) -> tuple[Any, Any]:
        """The gradients (d_a, d_b), from the forward call's inputs and the gradient of its result.

        Each goes to the array of that name if one is given, on top of `beta` times its old values.
        Otherwise it is a new array like its input, or None where `needs` is false.
        """
        needs_a, needs_b = needs
        options = self._device, self._product, alpha, beta, precision, needs_a, needs_b
        return _run_matmul_backward(a, b, d_out, d_a, d_b, *options)


class softmax(_UnderLayout):  # noqa: N801
    """Softmax over each row's stored entries, for arrays (Z, nnz, block, block).

    `layout` is as for `matmul`. `is_dense` is only a hint, and changes no result.
    """

    def __init__(
        self,
        layout: LayoutLike,
        block: SupportsIndex,
        device: DeviceLike = None,
        is_dense: bool = False,
    ) -> None:
        super().__init__(layout, block, device)
        self.is_dense = is_dense

    def __reduce__(self) -> tuple[type[softmax], tuple[object, ...]]:
        return type(self), (self._layouts.mask, self._layouts.block, self._device, self.is_dense)

    @overload
    def __call__(
        self,
        a: Operand,
        *,
        rel_logits: Operand | None = ...,
        out: OutT,
        **options: Unpack[SoftmaxOptions],
    ) -> OutT: ...
    @overload
    def __call__(
        self,
        a: Array,
        *,
        rel_logits: Array | None = ...,
        out: None = ...,
        **options: Unpack[SoftmaxOptions],
    ) -> Array: ...
    @overload
    def __call__(
        self,
        a: TensorT,
        *,
        rel_logits: TensorT | None = ...,
        out: None = ...,
        **options: Unpack[SoftmaxOptions],
    ) -> TensorT: ...
    @overload
    def __call__(
        self,
        a: Operand,
        *,
        rel_logits: Operand | None = ...,
        out: Operand | None = ...,
        **options: Unpack[SoftmaxOptions],
    ) -> Any: ...
    def __call__(
        self,
        a: Operand,
        *,
        scale: Scale = 1.0,
        rel_logits: Operand | None = None,
        is_causal: bool = False,
        query_offset: SupportsIndex = 0,
        zero_masked_rows: bool = False,
        out: Operand | None = None,
    ) -> Any:
        """As `portile.softmax`. `rel_logits` is dense, and broadcasts to (Z, H, M, E)."""
        masking = is_causal, query_offset, zero_masked_rows
        return run_softmax(a, rel_logits, out, self._device, self._layouts, scale, masking)

    def backward(
        self,
        out: Operand,
        d_out: Operand,
        *,
        scale: Scale = 1.0,
        rel_logits: Operand | None = None,
        is_causal: bool = False,
        query_offset: SupportsIndex = 0,
        zero_masked_rows: bool = False,
        d_a: Operand | None = None,
    ) -> Any:
        """As `portile.softmax_backward`."""
        masking = is_causal, query_offset, zero_masked_rows
        return run_softmax_backward(
            out, d_out, d_a, rel_logits, self._device, self._layouts, scale, masking
        )


class attention(_UnderLayout):  # noqa: N801
    """Fused attention within a layout's blocks. Absent blocks are masked, and cost nothing.

    `layout` is a 0/1 array (H or 1, ceil(M / block), ceil(N / block)).
    """

    def __init__(self, layout: LayoutLike, block: SupportsIndex, device: DeviceLike = None) -> None:
        super().__init__(layout, block, device)

    def __reduce__(self) -> tuple[type[attention], tuple[object, ...]]:
        return type(self), (self._layouts.mask, self._layouts.block, self._device)

    @overload
    def __call__(
        self,
        q: Operand,
        k: Operand,
        v: Operand,
        *,
        return_lse: Literal[True],
        out: Operand | None = ...,
        **options: Unpack[AttentionOptions],
    ) -> tuple[Any, Any]: ...
    @overload
    def __call__(
        self,
        q: Operand,
        k: Operand,
        v: Operand,
        *,
        return_lse: Literal[False] = ...,
        out: OutT,
        **options: Unpack[AttentionOptions],
    ) -> OutT: ...
    @overload
    def __call__(
        self,
        q: TensorT,
        k: TensorT,
        v: TensorT,
        *,
        return_lse: Literal[False] = ...,
        out: None = ...,
        **options: Unpack[AttentionOptions],
    ) -> TensorT: ...
    @overload
    def __call__(
        self,
        q: Operand,
        k: Operand,
        v: Operand,
        *,
        return_lse: bool = ...,
        out: Operand | None = ...,
        **options: Unpack[AttentionOptions],
    ) -> Any: ...
    def __call__(
        self,
        q: Operand,
        k: Operand,
        v: Operand,
        *,
        scale: Scale | None = None,
        mask: Operand | None = None,
        is_causal: bool = False,
        query_offset: SupportsIndex = 0,
        window: Window | None = None,
        softcap: Scale = 0,
        sinks: Operand | None = None,
        key_lengths: Table | None = None,
        return_lse: bool = False,
        out: Operand | None = None,
    ) -> Any:
        """As `portile.attention`. The options apply within the layout's blocks."""
        inputs = q, k, v, mask, sinks, key_lengths, None, None, None
        options = scale, is_causal, query_offset, window, softcap
        return run_attention(*inputs, out, return_lse, self._device, self._layouts, *options)

    def backward(
        self,
        q: Operand,
        k: Operand,
        v: Operand,
        out: Operand,
        lse: Operand,
        d_out: Operand,
        *,
        d_lse: Operand | None = None,
        needs: tuple[bool, bool, bool] = (True, True, True),
        scale: Scale | None = None,
        mask: Operand | None = None,
        is_causal: bool = False,
        query_offset: SupportsIndex = 0,
        window: Window | None = None,
        softcap: Scale = 0,
        sinks: Operand | None = None,
        key_lengths: Table | None = None,
    ) -> tuple[Any, Any, Any]:
        """As `portile.attention_backward`."""
        inputs = q, k, v, mask, sinks, key_lengths, None, None, None
        options = self._device, self._layouts, scale, is_causal, query_offset, window, softcap
        return run_attention_backward(*inputs, out, lse, d_out, d_lse, *options, needs)
