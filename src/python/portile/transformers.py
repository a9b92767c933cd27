"""Portile's attention in Hugging Face's transformers."""

from __future__ import annotations

from collections.abc import Iterable

from ._devices import DeviceLike, find_device, name_of

__all__ = ["register"]


def register(device: DeviceLike = None, *, ignore: Iterable[str] = ()) -> None:
    """Makes attn_implementation="portile" work. A later call holds for loaded models too.

    device: where attention runs. The model and its tensors stay in host memory.
    ignore: keywords that reach attention but don't concern it. Any other unknown one is an error.
    """
    if isinstance(ignore, str):
        raise TypeError(f"ignore is the string {ignore!r}; pass a list of names")
    if device is not None:
        find_device(device)  # fails now, and not after a model has loaded

    from transformers import AttentionInterface, AttentionMaskInterface

    from ._transformers_attention import make_attention
    from ._transformers_mask import make_mask

    AttentionInterface.register("portile", make_attention(name_of(device), frozenset(ignore)))
    # Without a mask function of the same name, transformers would drop the padding.
    AttentionMaskInterface.register("portile", make_mask)
