"""Fused attention's peers: each kernel of scaled_dot_product_attention, and FlexAttention."""

import math
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from operands import OperandSet
from peer import Peer, Sample, spread
from workloads import Work

ERROR_BOUNDS = {"f32": 5e-6, "f16": 4.5e-4, "bf16": 3.6e-3}
FLEX_TILE = 128  # its own choice of tile is at most this long


def read_layout(work: Work) -> torch.Tensor:
    """(heads, block rows, block cols), on the host."""
    q, k, *_ = work.operands
    digits = torch.from_numpy(np.frombuffer(work.layout.encode(), np.uint8) == ord("1"))
    return digits.view(-1, math.ceil(q.shape[2] / work.block), math.ceil(k.shape[2] / work.block))


def read_padding(work: Work, device: torch.device) -> torch.Tensor | None:
    if not work.mask:
        return None
    return torch.tensor(work.mask, dtype=torch.bool).view(work.mask_shape).to(device)


def with_own_results(sets: list[OperandSet]) -> list[OperandSet]:
    """These routines have no out=. Rebinding a tensor of the peer's own spares them a copy."""
    return [(q.detach(), k.detach(), v.detach(), out.new_empty(0)) for q, k, v, out in sets]


def only(backend: str) -> AbstractContextManager[object]:
    from torch.nn.attention import SDPBackend, sdpa_kernel

    setting: AbstractContextManager[object] = sdpa_kernel(getattr(SDPBackend, backend))
    return setting


def sdpa_calls(work: Work, mask: torch.Tensor | None) -> dict[str, Callable[..., None]]:
    routine = partial(
        torch.nn.functional.scaled_dot_product_attention,
        attn_mask=mask,
        is_causal=work.is_causal,
        scale=work.alpha,
    )
    (batch, heads, queries, _), (_, key_heads, _, _) = (x.shape for x in work.operands[:2])
    grouping: dict[str, Any] = {"enable_gqa": True} if heads != key_heads else {}

    def plain(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor) -> None:
        out.data = routine(q, k, v, **grouping)

    def folded(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor) -> None:
        rows = q.view(batch, key_heads, heads // key_heads, -1)
        out.data = routine(rows, k, v).reshape(batch, heads, 1, -1)

    # In decoding, a user may pass a group's heads as rows, so that each key is read once.
    if grouping and queries == 1 and not work.is_causal:
        return {", enable_gqa": plain, ", heads as rows": folded}
    return {"": plain}


def choose_backends(work: Work, device: torch.device) -> dict[str, str]:
    if device.type == "cpu":
        return {"pytorch": "FLASH_ATTENTION"}
    backends = {"cudnn": "CUDNN_ATTENTION", "flash-attn-2": "FLASH_ATTENTION"}
    if work.dtype == "f32" or work.mask:
        backends["efficient"] = "EFFICIENT_ATTENTION"
    return backends


def dense(work: Work, sets: list[OperandSet]) -> list[Peer]:
    device = sets[0][0].device
    mask = read_padding(work, device)
    return [
        Peer(name, f"sdpa, {backend}{form}", call, with_own_results(sets), partial(only, backend))
        for name, backend in choose_backends(work, device).items()
        for form, call in sdpa_calls(work, mask).items()
    ]


class FlexAttention:
    """It is set up at the first call, where a failure concerns only this peer."""

    def __init__(self, work: Work, device: torch.device) -> None:
        self.work, self.device = work, device

    @cached_property
    def routine(self) -> Callable[..., Any]:
        # A pool of compiling processes takes longer to start than one kernel takes to compile.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        from torch.nn.attention.flex_attention import BlockMask, flex_attention

        block = self.work.block
        layout = read_layout(self.work)[None].int()
        counts = layout.sum(-1, dtype=torch.int32).to(self.device)
        columns = layout.argsort(dim=-1, descending=True, stable=True).int().to(self.device)
        # Every block is listed as full, which spares it the test of each element.
        mask = BlockMask.from_kv_blocks(
            torch.zeros_like(counts), torch.zeros_like(columns), counts, columns, BLOCK_SIZE=block
        )
        # Its tile has to divide the block.
        tile = {"BLOCK_M": block, "BLOCK_N": block, "num_warps": max(block // 16, 1)}
        options: Any = tile if block < FLEX_TILE else None
        # After a few shapes it would stop compiling, and run without fusing.
        torch.compiler.reset()
        compiled = torch.compile(flex_attention, dynamic=False, fullgraph=True)
        return partial(compiled, block_mask=mask, scale=self.work.alpha, kernel_options=options)

    def __call__(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor
    ) -> None:
        out.data = self.routine(q, k, v)


def sparse(work: Work, sets: list[OperandSet]) -> list[Peer]:
    q, k, *_ = sets[0]
    own = with_own_results(sets)
    if q.device.type != "cpu":
        return [Peer("flex-attn", "flex_attention, compiled", FlexAttention(work, q.device), own)]
    blocks = torch.where(read_layout(work), 0, -math.inf).to(q.dtype)
    mask = blocks.repeat_interleave(work.block, 1).repeat_interleave(work.block, 2)
    call = sdpa_calls(work, mask[None, :, : q.shape[2], : k.shape[2]])[""]
    setting, other_work = partial(only, "FLASH_ATTENTION"), "dense attention under a mask"
    return [Peer("pytorch", "sdpa, FLASH_ATTENTION", call, own, setting, other_work)]


def bytes_of_mask(work: Work, device: torch.device) -> int:
    return 4 * len(work.layout) * work.block**2 if device.type == "cpu" else 0


def sample(work: Work, operands: OperandSet) -> Sample:
    q, k, v, out = operands
    (batch, heads, queries, _), keys, device = q.shape, k.shape[2], q.device
    rows, cols = spread(queries, 8, device), torch.arange(keys, device=device)
    padding = read_padding(work, device)
    layout = read_layout(work).to(device) if work.block else None
    got, exact = [], []
    for place in spread(batch * heads, max(4, 16 // len(rows)), torch.device("cpu")).tolist():
        z, head = divmod(place, heads)
        key_head = head * k.shape[1] // heads
        is_seen = cols <= (rows[:, None] if work.is_causal else keys)
        if padding is not None:
            is_seen = is_seen & padding.expand(batch, heads, queries, keys)[z, head, rows]
        if layout is not None:
            stored = layout[head % len(layout), rows // work.block]
            is_seen = is_seen & stored[:, cols // work.block]
        logits = work.alpha * q[z, head, rows].double() @ k[z, key_head].double().T
        # A row that sees no key gives 0.
        weights = logits.masked_fill(~is_seen, -math.inf).softmax(-1).nan_to_num()
        exact.append(weights @ v[z, key_head].double())
        got.append(out[z, head, rows].double())
    return torch.cat(got), torch.cat(exact)
