"""Causal attention over a sequence whose keys are split over the ranks of torch.distributed.

    torchrun --standalone --nproc-per-node 2 distributed.py

Without torchrun, give each process its init_method as the argument.
"""

import sys

import portile
import torch
import torch.distributed as dist


def gather(part: torch.Tensor) -> list[torch.Tensor]:
    parts = [torch.empty_like(part) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, part)
    return parts


def split_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, offset: int) -> torch.Tensor:
    """Every rank passes all the queries, its own keys, and the first query's place among those."""
    part = torch.empty(*q.shape[:3], v.shape[3])  # in f32, so that the result is rounded once
    _, part_lse = portile.attention(
        q, k, v, is_causal=True, query_offset=offset, out=part, return_lse=True
    )
    # A query that comes before all of a rank's keys has an lse of -Inf there, which adds nothing.
    # All ranks merge in the same order, so on like devices they get the same bits.
    (out, lse), *others = zip(gather(part), gather(part_lse), strict=True)
    for other in others:
        out, lse = portile.merge_attention(out, lse, *other)
    return out.to(q.dtype)


dist.init_process_group("gloo", init_method=sys.argv[1] if len(sys.argv) > 1 else "env://")
rank, ranks = dist.get_rank(), dist.get_world_size()

# Each rank makes the whole sequence here, but only so that it can check the result.
heads, kv_heads, size, tokens = 4, 2, 64, 4099
torch.manual_seed(0)
q = torch.randn(1, heads, tokens, size)
k, v = torch.randn(2, 1, kv_heads, tokens, size)

start, end = tokens * rank // ranks, tokens * (rank + 1) // ranks
result = split_attention(q, k[:, :, start:end], v[:, :, start:end], offset=-start)
dist.destroy_process_group()

whole = portile.attention(q, k, v, is_causal=True)
error = float((result - whole).norm() / whole.norm())
assert error < 5e-6
print(f"Rank {rank} of {ranks}, with keys {start} to {end - 1}, matches one process to {error:.1e}")
