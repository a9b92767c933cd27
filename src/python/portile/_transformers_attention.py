"""The attention function for transformers: each keyword is honoured, refused or known as idle."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from transformers.utils.output_capturing import _active_collector

from ._attention import attention
from ._transformers_mask import LazyMask

# Models pass all their keywords down to attention. These ask nothing of it.
IDLE = frozenset(
    {
        "cache_position",
        "deterministic",
        "labels",
        "logits_to_keep",
        "max_length_k",
        "max_length_q",
        "num_items_in_batch",
        "output_hidden_states",
        "output_router_logits",
        "position_ids",
        "return_dict",
        "seq_idx",
        "shift_labels",
        "token_type_ids",
        "use_cache",
    }
)
REFUSED = {
    "output_attentions": "fused attention never stores its weights",
    "head_mask": "fused attention can't scale its weights by head",
    "cache": "transformers' paged cache, for continuous batching, isn't supported",
    "indices": "it can't take a list of keys for each query",
    "block_indices": "it can't take a list of blocks for each query",
    "sinks": "it takes a sink for each head, and not for each token",
}


def refusal(module: torch.nn.Module, what: str, why: str) -> ValueError:
    return ValueError(
        f'attn_implementation="portile" can\'t give {type(module).__name__} {what}: {why}. '
        'To keep it, use attn_implementation="eager"'
    )


def check_keywords(module: torch.nn.Module, keywords: dict[str, Any], idle: frozenset[str]) -> None:
    # A wish for the weights may never get here as a keyword: GPT-2 leaves it to the model's hooks.
    if "attentions" in (_active_collector.get() or ()):
        keywords = {"output_attentions": True}
    for name, value in keywords.items():
        if value is None or value is False:
            continue
        if name in REFUSED:
            raise refusal(module, name, REFUSED[name])
        # Some models say which keys to see in a keyword of their own, and leave it out of the mask.
        if name not in idle:
            advice = f"If it doesn't concern attention, call register(ignore=[{name!r}])"
            raise refusal(module, name, f"that keyword is unknown. {advice}")


def mask_options(
    mask: torch.Tensor | None, queries: int, keys: int, is_causal: bool, window: int | None
) -> dict[str, Any]:
    """As in eager attention, a mask has the last word on causality and windows."""
    if isinstance(mask, LazyMask):
        return mask.options_for(queries, keys)
    if mask is not None:
        return {"mask": mask}
    options: dict[str, Any] = {"is_causal": True} if is_causal else {}
    if window is not None:
        options["window"] = (window - 1, window - 1)
    if options:
        options["query_offset"] = keys - queries
    return options


def add_bias(mask: torch.Tensor | None, bias: torch.Tensor) -> torch.Tensor:
    if mask is None:
        return bias
    return torch.where(mask, bias, -math.inf) if mask.dtype == torch.bool else bias + mask


def make_attention(device: str | None, ignore: frozenset[str]) -> Callable[..., Any]:
    idle = IDLE | ignore

    def portile_attention(
        module: torch.nn.Module,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        attention_mask: torch.Tensor | None = None,
        dropout: float = 0.0,
        scaling: float | None = None,
        is_causal: bool | None = None,
        sliding_window: int | None = None,
        softcap: float | None = None,
        s_aux: torch.Tensor | None = None,
        position_bias: torch.Tensor | None = None,
        cu_seq_lens_q: torch.Tensor | None = None,
        cu_seq_lens_k: torch.Tensor | None = None,
        **keywords: Any,
    ) -> tuple[torch.Tensor, None]:
        check_keywords(module, keywords, idle)
        if dropout and module.training:
            advice = "Set the configuration's attention dropout to 0"
            raise refusal(module, f"a dropout of {dropout}", f"there is none. {advice}")

        if is_causal is None:
            is_causal = getattr(module, "is_causal", False)
        queries, keys = query.shape[2], key.shape[2]
        options = mask_options(attention_mask, queries, keys, bool(is_causal), sliding_window)
        if position_bias is not None:
            options["mask"] = add_bias(options.get("mask"), position_bias)
        if torch.is_grad_enabled() and getattr(options.get("mask"), "requires_grad", False):
            advice = "Freeze the bias, or run under torch.no_grad()"
            raise refusal(module, "the gradient of a bias or mask", f"there is none. {advice}")

        if cu_seq_lens_q is not None or cu_seq_lens_k is not None:
            if query.shape[0] != 1 or queries != keys:
                why = "packed sequences need a batch of one and no cached keys"
                raise refusal(module, "cu_seq_lens_q", why)
            options.update(query_starts=cu_seq_lens_q, key_starts=cu_seq_lens_k)

        options.update(scale=scaling, softcap=softcap or 0, sinks=s_aux, device=device)
        out = attention(query, key, value, **options)
        return out.transpose(1, 2).contiguous(), None

    return portile_attention
