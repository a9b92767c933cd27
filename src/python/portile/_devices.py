"""Listing devices, and opening each of them once."""

from __future__ import annotations

import atexit
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias

from . import _core, _events
from ._errors import Error, UnavailableError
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
QUEUE_PREFIX = "queue:"  # a wrapped queue's name goes on with its address
SECONDS_FOR_WRAPPED_QUEUES_AT_EXIT = 5.0


def make_entry(name: str, description: bytes, kind: int) -> Device:
    return Device(name, description.decode(errors="replace"), KINDS.get(kind, "other"))


def devices() -> list[Device]:
    """Every device, without opening any. The first is always "cpu"."""
    return [make_entry(*fields) for fields in _core.list_devices()]


def describe(handle: _core.DeviceHandle) -> Device:
    return make_entry(*_core.describe_device(handle))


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
    handle = handles.get(name)
    if handle is None:
        if name and name.startswith(QUEUE_PREFIX):
            raise UnavailableError(f"device {name} was lost, or never wrapped; wrap a queue anew")
        opened = _core.open_device(name)
        # If two threads open a device at once, both go on with the first one's handle.
        handle = handles[name] = handles.setdefault(describe(opened).name, opened)
    return handle


def find_queue(address: int) -> _core.DeviceHandle:
    name = f"{QUEUE_PREFIX}{address:#x}"
    return handles.get(name) or handles.setdefault(name, _core.wrap_queue(address))


def forget_lost_devices() -> None:
    for name, handle in handles.copy().items():
        if _core.is_lost(handle):
            handles.pop(name, None)


@atexit.register
def finish_queued_work() -> None:
    """A driver that is still compiling or running a kernel may crash as the process unloads it."""
    if _core.is_forked():
        return
    deadline = time.monotonic() + SECONDS_FOR_WRAPPED_QUEUES_AT_EXIT
    for name, handle in handles.copy().items():
        with suppress(Error):
            if name and name.startswith(QUEUE_PREFIX):
                _events.wait_until(int(name.removeprefix(QUEUE_PREFIX), 16), deadline)
            else:
                _core.wait(handle)
