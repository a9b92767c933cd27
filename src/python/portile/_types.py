"""Types for annotations. PyTorch's are described by their form, as it may not be installed."""

from typing import Any, Literal, Protocol, SupportsFloat, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._core import TensorBase


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


class TorchTensor(SupportsDLPack, Protocol):
    def is_neg(self) -> bool: ...


class TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


class TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


Array: TypeAlias = NDArray[Any]
Operand: TypeAlias = Array | np.floating[Any] | TensorBase | SupportsDLPack
DType: TypeAlias = "DTypeLike | TorchDType"
Precision: TypeAlias = Literal["default", "ieee", "tf32"]
Scale: TypeAlias = SupportsFloat

OutT = TypeVar("OutT", bound=Operand)
TensorT = TypeVar("TensorT", bound=TensorBase | TorchTensor)
