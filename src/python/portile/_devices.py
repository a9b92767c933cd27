"""Listing devices, and opening each of them once."""

from __future__ import annotations

import atexit
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias

from . import _core
from ._errors import Error
from ._types import TorchDevice

Kind: TypeAlias = Literal["cpu", "gpu", "other"]
KINDS: dict[int, Kind] = {1: "cpu", 2: "gpu"}


@dataclass(frozen=True)
class Device:
    """An entry of `devices()`. An OpenCL device that runs on the CPU has the kind "cpu"."""

    name: str
    description: str
    kind: Kind

    def __str__(self) -> str:
        return self.name


DeviceLike: TypeAlias = str | Device | TorchDevice | None

# Every name that has been asked for. All names of one device share a handle, so that its tensors
# can meet in one call.
handles: dict[str | None, _core.DeviceHandle] = {}
# The library's name for a wrapped queue is that of its hardware, which has a device of its own.
queue_names: dict[_core.DeviceHandle, str] = {}


def make_entry(name: str, description: bytes, kind: int) -> Device:
    return Device(name, description.decode(errors="replace"), KINDS.get(kind, "other"))


def devices() -> list[Device]:
    """Every device, without opening any. The first is always "cpu"."""
    return [make_entry(*fields) for fields in _core.list_devices()]


def describe(handle: _core.DeviceHandle) -> Device:
    name, description, kind = _core.describe_device(handle)
    return make_entry(queue_names.get(handle, name), description, kind)


def name_of(device: DeviceLike) -> str | None:
    if device is None or isinstance(device, str):
        return device
    if isinstance(device, Device):
        return device.name
    if not isinstance(device, getattr(sys.modules.get("torch"), "device", ())):
        raise TypeError(f"device is {device!r}; pass a name or an entry of portile.devices()")
    if device.type != "cpu":
        raise ValueError(
            f"device is PyTorch's '{device}', but Portile reaches GPUs through OpenCL; pass a "
            "name from portile.devices(), such as 'opencl:0', or None for the best one"
        )
    return "cpu"


def find_device(device: DeviceLike) -> _core.DeviceHandle:
    name = name_of(device)
    if name not in handles:
        opened = _core.open_device(name)
        # If two threads open a device at once, both go on with the first one's handle.
        handles[name] = handles.setdefault(describe(opened).name, opened)
    return handles[name]


def find_queue(address: int) -> _core.DeviceHandle:
    name = f"queue:{address:#x}"
    if name not in handles:
        opened = _core.wrap_queue(address)
        queue_names[opened] = name
        handles.setdefault(name, opened)
    return handles[name]


@atexit.register
def finish_queued_work() -> None:
    """A driver that is still compiling or running a kernel may crash as the process unloads it."""
    for handle in set(handles.values()):
        with suppress(Error):
            _core.wait(handle)
