from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsIndex, TypeVar, type_check_only

import numpy as np
from numpy.typing import NDArray

from ._devices import Device, DeviceLike
from ._dtypes import Use
from ._events import ArrayEvents, Uses
from ._layout import Product
from ._tensor import Tensor
from ._types import Index, Masking

_F = TypeVar("_F", bound=Callable[..., object])

version: str

@type_check_only
class DeviceHandle: ...

@type_check_only
class LayoutHandle: ...

class TensorBase:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def _strides(self) -> tuple[int, ...]: ...
    @property
    def _offset(self) -> int: ...
    @property
    def _dtype_code(self) -> int: ...
    @property
    def _handle(self) -> DeviceHandle: ...
    def __getitem__(self, key: Index | tuple[Index, ...], /) -> Tensor: ...
    def reshape(self, *shape: SupportsIndex | Sequence[SupportsIndex]) -> Tensor: ...
    def transpose(self, *axes: SupportsIndex | Sequence[SupportsIndex]) -> Tensor: ...
    def swapaxes(self, axis1: SupportsIndex, axis2: SupportsIndex) -> Tensor: ...
    def _restride(self, shift: int, lengths_and_strides: list[tuple[int, int]], /) -> Tensor: ...

def set_hooks(
    *,
    tensor_type: type[TensorBase],
    find_device: Callable[[DeviceLike], DeviceHandle],
    describe_device: Callable[[DeviceHandle], Device],
    dtype_code: Callable[[object, str, Use], int],
    numpy_dtype: Callable[[int], np.dtype[Any]],
    export_array: Callable[[object, str, bool], object],
    export_table: Callable[[object, str], object],
    new_result: Callable[[object, tuple[int, ...], int], object],
    mark_written: Callable[[object], None],
    check_option: Callable[[object, str], None],
    check_index: Callable[[object], None],
    to_number: Callable[[object, str], float],
    await_events: Callable[[Uses], None],
    record_events: Callable[[Uses], None],
    make_error: Callable[[int, bytes], Exception],
) -> None: ...
def with_detour(operation: _F, detour: Callable[..., object], /) -> _F: ...
def is_watched(*arguments: object) -> bool: ...
def is_autocasting() -> bool: ...
def list_dtypes() -> list[tuple[int, str, str]]: ...
def list_devices() -> list[tuple[str, bytes, int]]: ...
def open_device(name: str | None, /) -> DeviceHandle: ...
def describe_device(device: DeviceHandle, /) -> tuple[str, bytes, int]: ...
def is_lost(device: DeviceHandle, /) -> bool: ...
def is_forked() -> bool: ...
def wait(device: DeviceHandle, /) -> None: ...
def wrap_queue(address: int, /) -> DeviceHandle: ...
def wrap_buffer(
    device: DeviceHandle, address: int, dtype_code: int, events: ArrayEvents, /
) -> Tensor: ...
def get_queue(device: DeviceHandle, /) -> int: ...
def get_buffer(tensor: Tensor, /) -> tuple[int, ArrayEvents | None]: ...
def allocate(shape: tuple[int, ...], dtype_code: int, device: DeviceHandle, /) -> Tensor: ...
def upload(x: object, device: DeviceHandle, /) -> Tensor: ...
def download(tensor: Tensor, out: object, /) -> None: ...
def export_dlpack(tensor: Tensor, is_versioned: bool, is_copy: bool, /) -> object: ...
def lacks_version(capsule: object, /) -> bool: ...
def outline(x: object, name: str, takes_any_type: bool = ..., /) -> tuple[tuple[int, ...], int]: ...
def copy(x: object, out: object, device: DeviceLike, dtype: object, /) -> Any: ...
def add(a: object, b: object, out: object, device: DeviceLike, /) -> Any: ...
def mul(a: object, b: object, out: object, device: DeviceLike, /) -> Any: ...
def rms_norm(
    x: object, weight: object, out: object, device: DeviceLike, eps: object, /
) -> object: ...
def layer_norm(
    x: object, weight: object, bias: object, out: object, device: DeviceLike, eps: object, /
) -> object: ...
def rotary(
    x: object, cos: object, sin: object, out: object, device: DeviceLike, interleaved: bool, /
) -> object: ...
def take(table: object, indices: object, out: object, device: DeviceLike, /) -> object: ...
def matmul(
    a: object,
    b: object,
    bias: object,
    out: object,
    device: DeviceLike,
    alpha: object,
    beta: object,
    out_dtype: object,
    precision: str,
    activation: str | None,
    /,
) -> Any: ...
def k_cross_mm(
    k: object, v: object, out: object, device: DeviceLike, beta: object, precision: str, /
) -> object: ...
def k_cross_mm_backward(*arguments: object) -> tuple[Any, Any]:
    """Takes k, v, d_out, d_k, d_v, device and precision."""

def attention(
    q: object,
    k: object,
    v: object,
    mask: object,
    sinks: object,
    key_lengths: object,
    page_table: object,
    query_starts: object,
    key_starts: object,
    out: object,
    return_lse: bool,
    device: DeviceLike,
    layouts: Mapping[DeviceHandle, LayoutHandle] | None,
    scale: object,
    is_causal: bool,
    query_offset: object,
    window: object,
    softcap: object,
    /,
) -> Any: ...
def attention_backward(*arguments: object) -> tuple[Any, Any, Any]:
    """As `attention`, with out, lse, d_out, d_lse, d_q, d_k and d_v for out and return_lse."""

def merge_attention(
    out_a: object, lse_a: object, out_b: object, lse_b: object, device: DeviceLike, /
) -> tuple[Any, Any]: ...
def taylor_attention(
    q: object,
    k: object,
    v: object,
    key_mask: object,
    state: object,
    out: object,
    device: DeviceLike,
    scale: object,
    is_causal: bool,
    /,
) -> object: ...
def taylor_attention_backward(*arguments: object) -> tuple[Any, Any, Any]:
    """As `taylor_attention`, with d_out, d_q, d_k and d_v for out."""

def softmax(
    a: object,
    rel_logits: object,
    out: object,
    device: DeviceLike,
    layouts: Mapping[DeviceHandle, LayoutHandle] | None,
    scale: object,
    masking: Masking,
    /,
) -> object: ...
def softmax_backward(
    out: object,
    d_out: object,
    d_a: object,
    d_rel_logits: object,
    device: DeviceLike,
    layouts: Mapping[DeviceHandle, LayoutHandle] | None,
    scale: object,
    masking: Masking,
    /,
) -> tuple[object, object]: ...
def create_layout(device: DeviceHandle, mask: NDArray[np.uint8], block: int, /) -> LayoutHandle: ...
def blocksparse_matmul(
    a: object,
    b: object,
    out: object,
    device: DeviceLike,
    product: Product,
    alpha: object,
    beta: object,
    out_dtype: object,
    precision: str,
    /,
) -> object: ...
def blocksparse_matmul_backward(
    a: object,
    b: object,
    d_out: object,
    d_a: object,
    d_b: object,
    device: DeviceLike,
    product: Product,
    alpha: object,
    beta: object,
    out_dtype: None,
    precision: str,
    /,
) -> tuple[object, object]: ...
