"""The mask function for transformers, which turns the usual masks into attention's options."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from transformers import masking_utils
from transformers.utils.import_utils import is_tracing

# What transformers and torch.compile ask about a mask on its way to the layers.
PROPERTIES = "shape ndim dtype device layout requires_grad grad is_leaf _base"
KINDS = "is_meta is_mkldnn is_nested is_quantized is_sparse"
METHODS = "size dim stride storage_offset untyped_storage is_conj is_neg _is_view"
WITHOUT_VALUES = (
    *(getattr(torch.Tensor, name).__get__ for name in f"{PROPERTIES} {KINDS}".split()),
    *(getattr(torch.Tensor, name) for name in METHODS.split()),
)


class LazyMask(torch.Tensor):
    """Eager attention's (Z, 1, M, N) mask, whose values are made only if something uses them.

    Our attention takes `options` instead. But many models slice or extend a mask, or add it to
    logits of their own, and would go wrong silently if it were only the padding, or None.
    """

    options: dict[str, Any]
    arguments: dict[str, Any]
    made: torch.Tensor | None

    def dense(self) -> torch.Tensor:
        if self.made is None:
            self.made = eager_mask(self.arguments)
        return self.made

    def options_for(self, queries: int, keys: int) -> dict[str, Any]:
        # Values that were handed out may have been changed in place.
        fits = "query_offset" not in self.options or self.shape[2:] == (queries, keys)
        return dict(self.options) if fits and self.made is None else {"mask": self.dense()}

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.Tensor.contiguous:
            return args[0]
        if func not in WITHOUT_VALUES:
            args, kwargs = tree_map_only(cls, cls.dense, (args, kwargs))
        with torch._C.DisableTorchFunctionSubclass():  # type: ignore[no-untyped-call]
            return func(*args, **(kwargs or {}))


def eager_mask(arguments: dict[str, Any]) -> torch.Tensor:
    mask: torch.Tensor = masking_utils.eager_mask(
        **{**arguments, "allow_is_bidirectional_skip": False}
    )
    return mask


def same_function(a: object, b: object) -> bool:
    """Whether two mask functions have the same code, and close over the same things."""
    if isinstance(a, FunctionType) and isinstance(b, FunctionType):
        cells = (tuple(cell.cell_contents for cell in f.__closure__ or ()) for f in (a, b))
        return a.__code__ is b.__code__ and same_function(*cells)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(same_function, a, b))
    return isinstance(a, int) and isinstance(b, int) and a == b


def recognise(function: object, size: int | None) -> dict[str, Any] | None:
    """The options that say exactly what a mask function does, or None."""
    if function is masking_utils.causal_mask_function:
        return {"is_causal": True}
    if function is masking_utils.bidirectional_mask_function:
        return {}
    # Chunked attention has a size too, so only the function tells it from a window.
    # That takes a look inside its closure, which torch.compile can't trace.
    if size is None or size < 1 or torch.compiler.is_dynamo_compiling():
        return None
    if same_function(function, masking_utils.sliding_window_causal_mask_function(size)):
        return {"is_causal": True, "window": (size - 1, None)}
    if same_function(function, masking_utils.sliding_window_bidirectional_mask_function(size)):
        return {"window": (size, size)}
    return None


def make_mask(**arguments: Any) -> torch.Tensor:
    """Takes the keywords of transformers' own mask functions."""
    options = recognise(arguments["mask_function"], arguments.get("local_size"))
    may_skip = arguments.get("allow_is_causal_skip") or arguments.get("allow_is_bidirectional_skip")
    first_query, first_key = arguments.get("q_offset", 0), arguments.get("kv_offset", 0)
    # NaN shows if anything gets past __torch_function__ to a LazyMask's own values.
    blank = torch.full((), math.nan, dtype=arguments.get("dtype"), device=arguments.get("device"))
    # Of the tracers, only torch.compile can make a subclass, and it can't read a tensor's value.
    can_compile = torch.compiler.is_dynamo_compiling() and not isinstance(first_query, torch.Tensor)
    if options is None or not may_skip or (is_tracing(blank) and not can_compile):
        return eager_mask(arguments)

    # A static cache counts its tokens in a tensor, and goes on to change that in place.
    if isinstance(first_query, torch.Tensor):
        first_query = arguments["q_offset"] = int(first_query)
    if options:
        options["query_offset"] = first_query - first_key
    keys = arguments["kv_length"]
    padding = masking_utils.prepare_padding_mask(arguments.get("attention_mask"), keys, first_key)
    if padding is not None:
        padding = padding[:, None, None, first_key : first_key + keys].bool()
        if is_tracing(padding) or not padding.all():
            options["mask"] = padding

    mask = blank.expand(arguments["batch_size"], 1, arguments["q_length"], keys)
    lazy = mask.as_subclass(LazyMask)
    lazy.options, lazy.arguments, lazy.made = options, arguments, None
    return lazy
