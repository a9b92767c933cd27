from collections.abc import Callable, Mapping
from typing import Any, type_check_only

import numpy as np
from numpy.typing import NDArray

from ._devices import DeviceLike
from ._tensor import Tensor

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
    def _dtype_code(self) -> int: ...
    @property
    def _handle(self) -> DeviceHandle: ...
    def _restride(self, shift: int, lengths_and_strides: list[tuple[int, int]], /) -> Tensor: ...

def set_hooks(
    *,
    tensor_type: type[TensorBase],
    find_device: Callable[[DeviceLike], DeviceHandle],
    dtype_code: Callable[[object, str], int],
    numpy_dtype: Callable[[int], np.dtype[Any]],
    export_array: Callable[[object, str, bool], object],
    new_result: Callable[[object, tuple[int, ...], int], object],
    mark_written: Callable[[object], None],
    to_number: Callable[[object, str], float],
    make_error: Callable[[int, bytes], Exception],
) -> None: ...
def list_devices() -> list[tuple[str, bytes, int]]: ...
def open_device(name: str | None, /) -> DeviceHandle: ...
def describe_device(device: DeviceHandle, /) -> tuple[str, bytes, int]: ...
def wait(device: DeviceHandle, /) -> None: ...
def upload(x: object, device: DeviceHandle, /) -> Tensor: ...
def download(tensor: Tensor, out: object, /) -> None: ...
def convert(tensor: Tensor, dtype: object, /) -> Tensor: ...
def add(a: object, b: object, out: object, device: DeviceLike, /) -> object: ...
def matmul(
    a: object,
    b: object,
    out: object,
    device: DeviceLike,
    alpha: object,
    beta: object,
    out_dtype: object,
    precision: str,
    /,
) -> object: ...
def k_cross_mm(
    k: object, v: object, out: object, device: DeviceLike, beta: object, precision: str, /
) -> object: ...
def create_layout(device: DeviceHandle, mask: NDArray[np.uint8], block: int, /) -> LayoutHandle: ...
def blocksparse_matmul(
    a: object,
    b: object,
    out: object,
    device: DeviceLike,
    layouts: Mapping[DeviceHandle, LayoutHandle],
    mode: int,
    transposes: tuple[bool, bool, bool],
    /,
) -> object: ...
