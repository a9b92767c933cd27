"""Data that stays on a device."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Number
from typing import Any, Literal, NoReturn, cast, final

import numpy as np

from . import _core, _devices, _dtypes, _tables, _torch
from ._devices import Device, DeviceLike
from ._types import Array, DType, Index, Operand, OperandOrNumber, ShapeLike, Table

DLPACK_CPU, DLPACK_OPENCL = (1, 0), (4, 0)


@final
class Tensor(_core.TensorBase):
    """A strided view of a device's memory. `to_device`, `empty` and `zeros` make one."""

    __slots__ = ()
    __module__ = "portile"

    @property
    def dtype(self) -> np.dtype[Any] | Literal["bfloat16"]:
        """The NumPy type. Without ml_dtypes, bfloat16 has only its name."""
        try:
            return _dtypes.numpy_dtype(self._dtype_code)
        except TypeError:
            return "bfloat16"

    @property
    def device(self) -> Device:
        return _devices.describe(self._handle)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"portile.Tensor(shape={self.shape}, dtype={self.dtype}, device='{self.device}')"

    def numpy(self) -> Array:
        """Waits for queued work, and returns a copy."""
        array = np.empty(self.shape, _dtypes.numpy_dtype(self._dtype_code))
        _core.download(self, array)
        return array

    def torch(self) -> Any:
        """Waits for queued work, and returns a copy as a PyTorch CPU tensor."""
        tensor = _torch.empty(self.shape, self._dtype_code)
        _core.download(self, tensor)
        return tensor

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a portile.Tensor can't become a NumPy array without a copy")
        # An error here would reach the caller of numpy.array_equal as a plain False.
        readable = self.astype(np.float32) if isinstance(self.dtype, str) else self
        return np.asarray(readable.numpy(), dtype)

    def __reduce__(self) -> tuple[Callable[..., Tensor], tuple[Array, str]]:
        """Keeps the view's own values, and its device's name."""
        if self._dtype_code != _dtypes.BF16:
            return restore, (self.numpy(), self.device.name)
        # As bits, so that neither side needs ml_dtypes.
        wide = to_device(self, "cpu").astype(np.float32).numpy()
        return restore, (np.asarray(wide.view(np.uint32) >> 16, np.uint16), self.device.name)

    def __copy__(self) -> Tensor:
        return self.astype(self.dtype)

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.astype(self.dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU if self.device.name == "cpu" else DLPACK_OPENCL

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Shares the memory of a tensor on "cpu"."""
        if self.__dlpack_device__() != DLPACK_CPU:
            raise BufferError(
                f"this tensor is on {self.device}, but only those on cpu export DLPack; copy it "
                "with .numpy(), .torch() or portile.to_device"
            )
        if stream not in (None, -1) or (dl_device is not None and tuple(dl_device) != DLPACK_CPU):
            raise BufferError("a tensor on cpu has no stream, and exports to no other device")
        # PyTorch would end the process on meeting one.
        if not copy and any(
            n > 1 and s < 0 for n, s in zip(self.shape, self._strides, strict=True)
        ):
            raise BufferError("this view has a reversed axis; copy it, with x.astype(x.dtype)")
        is_versioned = max_version is not None and max_version[0] >= 1
        return _core.export_dlpack(self.__copy__() if copy else self, is_versioned, bool(copy))

    def wait(self) -> None:
        """Blocks until the device has finished its queued work."""
        _core.wait(self._handle)

    def astype(self, dtype: DType) -> Tensor:
        """A row-major copy on the same device, correctly rounded to the type.

        Only float types convert to each other.
        """
        copy: Tensor = _core.copy(self, None, None, dtype)
        return copy

    @property
    def T(self) -> Tensor:  # noqa: N802
        """A view with the axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Tensor:  # noqa: N802
        """A view with the last two axes exchanged."""
        return self.swapaxes(-2, -1)

    def __add__(self, other: OperandOrNumber) -> Tensor:
        return cast(Tensor, _core.add(self, other, None, None))

    def __radd__(self, other: OperandOrNumber) -> Tensor:
        refuse_pytorch_on_left(other, "+")
        return cast(Tensor, _core.add(other, self, None, None))

    def __iadd__(self, other: OperandOrNumber) -> Tensor:
        return cast(Tensor, _core.add(self, other, self, None))

    def __mul__(self, other: OperandOrNumber) -> Tensor:
        return cast(Tensor, _core.mul(self, other, None, None))

    def __rmul__(self, other: OperandOrNumber) -> Tensor:
        refuse_pytorch_on_left(other, "*")
        return cast(Tensor, _core.mul(other, self, None, None))

    def __imul__(self, other: OperandOrNumber) -> Tensor:
        return cast(Tensor, _core.mul(self, other, self, None))

    def __matmul__(self, other: Operand) -> Tensor:
        return product(self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return product(other, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's side of `array + tensor`. What Portile doesn't have, NumPy does on a copy."""
        is_ours = ufunc in OPERATORS and method == "__call__" and not options
        if is_ours and all(can_combine(self, x) for x in inputs):
            return OPERATORS[ufunc](*inputs)
        written = (inputs[0],) if method == "at" else options.get("out", ())
        if any(isinstance(x, Tensor) for x in written):
            return NotImplemented
        options = {name: on_host(x) for name, x in options.items()}
        return getattr(ufunc, method)(*map(on_host, inputs), **options)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-D tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise TypeError("a portile.Tensor has no truth value; read it with .numpy()")

    def __contains__(self, value: object) -> bool:
        """As in NumPy, on a copy."""
        wanted = (
            np.asarray(value) if isinstance(value, Tensor) or _torch.is_tensor(value) else value
        )
        return wanted in np.asarray(self)

    def __eq__(self, other: object) -> Any:
        return self._compare(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compare(operator.ne, other)

    __hash__ = object.__hash__  # by identity, as in PyTorch

    def _compare(self, compare: Callable[[Any, Any], Any], other: object) -> Any:
        """NumPy's arrays compare with a copy from either side. Identity would mislead for data."""
        if isinstance(other, np.ndarray | np.generic):
            return compare(np.asarray(self), other)
        is_array = hasattr(other, "__array__") or hasattr(other, "__dlpack__")
        if is_array or (isinstance(other, Number | Sequence) and not isinstance(other, str)):
            raise TypeError("a portile.Tensor can't be compared; read it with .numpy(), or use is")
        return NotImplemented

    def __setitem__(self, key: Index | tuple[Index, ...], value: Table | float) -> None:
        """Copies into a view, broadcasting, and converting among float or integer types."""
        source: object = value
        if self._dtype_code == _dtypes.I32 and not isinstance(value, Tensor):
            source = _tables.narrow_exactly(value, "the value")
        elif isinstance(value, int | float):
            source = np.bool_(value) if self._dtype_code == _dtypes.BOOL else np.float32(value)
        _core.copy(source, self[key], None, None)


def product(a: Operand, b: Operand) -> Tensor:
    return cast(Tensor, _core.matmul(a, b, None, None, None, 1, 0, None, "default", None))


def refuse_pytorch_on_left(other: object, sign: str) -> None:
    """`other += tensor` comes here too, and would silently leave `other`'s memory as it was."""
    if _torch.is_tensor(other):
        raise TypeError(
            f"a PyTorch tensor can't be on the left of {sign} with a portile.Tensor; put it on the "
            "right, or use .torch()"
        )


def can_combine(tensor: Tensor, other: Any) -> bool:
    if type(other) in (Tensor, np.ndarray):
        is_float = tensor._dtype_code not in (_dtypes.I32, _dtypes.BOOL)
        return is_float and bool(other.dtype == tensor.dtype)
    return isinstance(other, int | float | np.integer | np.floating)


def on_host(x: object) -> object:
    return np.asarray(x) if isinstance(x, Tensor) else x


OPERATORS: dict[np.ufunc, Callable[[Any, Any], Any]] = {
    np.add: lambda a, b: _core.add(a, b, None, None),
    np.multiply: lambda a, b: _core.mul(a, b, None, None),
    np.matmul: product,
}


def read_length(value: Any, name: str) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}; it must be an integer")
    if (length := operator.index(value)) < 0:
        raise ValueError(f"{name} is {length}; it must not be negative")
    return length


def read_shape(shape: ShapeLike, name: str) -> tuple[int, ...]:
    if type(shape) is tuple and all(type(length) is int and length >= 0 for length in shape):
        return shape
    lengths = shape if isinstance(shape, Iterable) else (shape,)
    return tuple(read_length(length, f"a length of {name}") for length in lengths)


def empty(shape: ShapeLike, dtype: DType, device: DeviceLike = None) -> Tensor:
    """A row-major Tensor whose values are not set."""
    code = _dtypes.dtype_code(dtype, "dtype", "any")
    return _core.allocate(read_shape(shape, "shape"), code, _devices.find_device(device))


def zeros(shape: ShapeLike, dtype: DType, device: DeviceLike = None) -> Tensor:
    """A row-major Tensor of zeros, which is filled on the device."""
    tensor = empty(shape, dtype, device)
    tensor[...] = 0
    return tensor


def to_device(x: Operand, device: DeviceLike = None) -> Tensor:
    """Copies `x` to a device. A Tensor that is already there, or has no device named, is kept."""
    if isinstance(x, Tensor) and (device is None or _devices.find_device(device) is x._handle):
        return x
    return _core.upload(x, _devices.find_device(device))


def restore(values: Array, device: str) -> Tensor:
    """Pickles name this function."""
    if values.dtype.kind != "u":
        return to_device(values, device)
    wide = np.asarray(values.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return to_device(to_device(wide, "cpu").astype("bfloat16"), device)
