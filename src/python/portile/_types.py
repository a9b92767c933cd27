"""Types for annotations. PyTorch's are described by their form, as it may not be installed."""

from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import (
    Any,
    Literal,
    Protocol,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    TypeVar,
)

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
OperandOrNumber: TypeAlias = Operand | float | np.integer[Any]
Table: TypeAlias = Operand | Sequence[SupportsIndex] | Sequence[Sequence[SupportsIndex]]
Index: TypeAlias = SupportsIndex | slice | EllipsisType | None
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Window: TypeAlias = Sequence[SupportsIndex | None]  # left and right
DType: TypeAlias = "DTypeLike | TorchDType"
Precision: TypeAlias = Literal["default", "ieee", "tf32"]
Activation: TypeAlias = Literal["relu", "gelu", "gelu_tanh", "silu"]
Scale: TypeAlias = SupportsFloat
Masking: TypeAlias = tuple[bool, SupportsIndex, bool]  # is_causal, query_offset, zero_masked_rows

OutT = TypeVar("OutT", bound=Operand)
TensorT = TypeVar("TensorT", bound=TensorBase | TorchTensor)


# These spare each overload the keywords that don't decide its result.
class SoftmaxOptions(TypedDict, total=False):
    scale: Scale
    is_causal: bool
    query_offset: SupportsIndex
    zero_masked_rows: bool


class AttentionOptions(TypedDict, total=False):
    scale: Scale | None
    mask: Operand | None
    is_causal: bool
    query_offset: SupportsIndex
    window: Window | None
    softcap: Scale
    sinks: Operand | None
    key_lengths: Table | None


class ProductOptions(TypedDict, total=False):
    alpha: Scale
    beta: Scale
    out_dtype: "DType | None"
    precision: Precision
