"""Matrix kernels for attention-style work, on OpenCL devices and plain CPUs."""

from . import (
    _core,
    _devices,
    _dtypes,
    _events,
    _foreign,
    _recovery,
    _tables,
    blocksparse,
    opencl,
    ops,
)
from . import transformers as transformers  # not in __all__, where it would hide the real one
from ._attention import attention, attention_backward, merge_attention
from ._devices import Device, devices
from ._elementwise import add, mul
from ._errors import Error
from ._operations import k_cross_mm, k_cross_mm_backward, matmul
from ._rows import layer_norm, rms_norm, rotary, take
from ._softmax import softmax, softmax_backward
from ._taylor import taylor_attention, taylor_attention_backward, taylor_state
from ._tensor import Tensor, empty, to_device, zeros

__all__ = [
    "Device",
    "Error",
    "Tensor",
    "add",
    "attention",
    "attention_backward",
    "blocksparse",
    "devices",
    "empty",
    "k_cross_mm",
    "k_cross_mm_backward",
    "layer_norm",
    "matmul",
    "merge_attention",
    "mul",
    "opencl",
    "ops",
    "rms_norm",
    "rotary",
    "softmax",
    "softmax_backward",
    "take",
    "taylor_attention",
    "taylor_attention_backward",
    "taylor_state",
    "to_device",
    "zeros",
]
__version__: str = _core.version

_core.set_hooks(
    tensor_type=Tensor,
    find_device=_devices.find_device,
    describe_device=_devices.describe,
    dtype_code=_dtypes.dtype_code,
    numpy_dtype=_dtypes.numpy_dtype,
    export_array=_foreign.export_array,
    export_table=_tables.export_table,
    new_result=_foreign.new_result,
    mark_written=_foreign.mark_written,
    check_option=_foreign.check_option,
    check_index=_foreign.check_index,
    to_number=_foreign.to_number,
    await_events=_events.await_events,
    record_events=_events.record_events,
    make_error=_recovery.make_error,
)
