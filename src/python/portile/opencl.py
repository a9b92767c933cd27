"""Queues and memory that Portile shares with the caller's PyOpenCL. Nothing here copies data."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

import numpy as np

from . import _core, _devices, _dtypes
from ._devices import Device, DeviceLike
from ._events import ArrayEvents
from ._tensor import Tensor

__all__ = ["get_array", "get_queue", "wrap_array", "wrap_queue"]


def require_class(value: object, name: str, module: str, class_name: str) -> None:
    if not isinstance(value, getattr(sys.modules.get(module), class_name, ())):
        raise TypeError(f"{name} has the type {type(value).__name__}; pass a {module}.{class_name}")


def wrap_queue(queue: Any) -> Device:
    """The device whose calls go to this in-order `pyopencl.CommandQueue`. It stays open."""
    require_class(queue, "queue", "pyopencl", "CommandQueue")
    return _devices.describe(_devices.find_queue(queue.int_ptr))


def wrap_array(array: Any) -> Tensor:
    """A Tensor over the memory of a `pyopencl.array.Array`, on the device of its queue.

    Calls on it, or on a view of it, wait on the device for the array's `events` and add their own.
    """
    require_class(array, "array", "pyopencl.array", "Array")
    if array.queue is None:
        raise ValueError("array has no queue; pass array.with_queue(queue)")
    handle = _devices.find_device(wrap_queue(array.queue))
    code, size = _dtypes.dtype_code(array.dtype, "array", "any"), array.dtype.itemsize
    if not array.dtype.isnative or any(step % size for step in (array.offset, *array.strides)):
        raise ValueError("array's elements must be aligned, and in the host's byte order")
    if array.size == 0:
        return _core.upload(np.empty(array.shape, array.dtype), handle)
    # A pool's or shared memory may be handed out again while a Tensor still refers to it.
    require_class(array.base_data, "array's memory", "pyopencl", "Buffer")
    events = ArrayEvents(array.queue, array.events)
    memory = _core.wrap_buffer(handle, array.base_data.int_ptr, code, events)
    axes = zip(array.shape, array.strides, strict=True)
    return memory._restride(array.offset // size, [(length, step // size) for length, step in axes])


def queue_of(handle: _core.DeviceHandle) -> Any:
    address = _core.get_queue(handle)
    return import_module("pyopencl").CommandQueue.from_int_ptr(address)


def get_queue(device: DeviceLike = None) -> Any:
    """The `pyopencl.CommandQueue` of an OpenCL device. From now on, no operation waits for it."""
    return queue_of(_devices.find_device(device))


def get_array(tensor: Tensor) -> Any:
    """A `pyopencl.array.Array` over a Tensor's memory, on the queue that `get_queue` gives.

    Its `base_data` is the cl_mem, which Portile then never reuses for another tensor.
    """
    require_class(tensor, "tensor", "portile", "Tensor")
    dtype = _dtypes.numpy_dtype(tensor._dtype_code)
    address, wrapped = _core.get_buffer(tensor)
    return import_module("pyopencl.array").Array(
        queue_of(tensor._handle),
        tensor.shape,
        dtype,
        data=import_module("pyopencl").Buffer.from_int_ptr(address),
        offset=tensor._offset * dtype.itemsize,
        strides=tuple(stride * dtype.itemsize for stride in tensor._strides),
        events=wrapped.events if wrapped else None,
    )
