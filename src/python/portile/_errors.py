"""The library's statuses as exceptions."""

import re

INVALID, UNSUPPORTED, NO_DEVICE, OUT_OF_MEMORY, DEVICE_LOST = 1, 2, 3, 4, 6


class Error(RuntimeError):
    """A failure that is not a bad argument, such as a lost device or too little memory."""

    __module__ = "portile"


class UnavailableError(Error, ValueError):
    """An argument that this machine can't serve, such as a device that isn't there."""


class OutOfMemoryError(Error, MemoryError):
    """Too little memory, on the host or the device."""


class TracingError(Error):
    """A tracer would leave the call out of its graph."""


ERROR_TYPES: dict[int, type[Exception]] = {
    INVALID: ValueError,
    UNSUPPORTED: UnavailableError,
    NO_DEVICE: UnavailableError,
    OUT_OF_MEMORY: OutOfMemoryError,
}


def make_error(status: int, sentence: bytes) -> Exception:
    # The caller knows neither the C function nor its name for the output.
    message = re.sub(r"^portile_\w+: |\boptions\.", "", sentence.decode(errors="replace"))
    if status == INVALID and b"matmul: " in sentence:
        message = re.sub(r"\bc\b", "out", message)
    message = re.sub(r"\bd_c\b", "d_out", message)
    if status == NO_DEVICE:
        message = re.sub("^name", "device", message)
    if status == DEVICE_LOST:
        message = message.replace("; release it", ", with its tensors; make them again")
    return ERROR_TYPES.get(status, Error)(message)
