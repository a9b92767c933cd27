"""Letting go of a lost device, so that the next call which names it opens it anew."""

from . import _devices, _errors, _layout


def make_error(status: int, sentence: bytes) -> Exception:
    if status == _errors.DEVICE_LOST:
        _devices.forget_lost_devices()
        _layout.forget_lost_devices()
    return _errors.make_error(status, sentence)
