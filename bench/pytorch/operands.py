"""A workload's random data."""

import math

import torch
from workloads import Operand, Work

TORCH_DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
ROTATION_BYTES = 256 << 20
SET_ALIGNMENT = 512  # in elements: each set is as well aligned as a new tensor

OperandSet = tuple[torch.Tensor, ...]  # the inputs, and then the result


def count_sets(work: Work, device: torch.device) -> int:
    """On a GPU, enough that a call never finds its operands in the cache."""
    if device.type == "cpu":
        return 1
    memory: int = torch.cuda.get_device_properties(device).total_memory
    return math.ceil(min(ROTATION_BYTES, memory / 16) / max(work.bytes, 3 * SET_ALIGNMENT))


def make_sets(work: Work, device: torch.device) -> list[OperandSet]:
    count = count_sets(work, device)
    generator = torch.Generator(device).manual_seed(2026)

    def rotation(operand: Operand) -> tuple[torch.Tensor, ...]:
        shape = operand.shape
        stored = (*shape[:-2], shape[-1], shape[-2]) if operand.is_transposed else shape
        elements = math.prod(shape)
        if operand.dtype == "i32":  # take's indices, which name each row once
            order = torch.randperm(elements, generator=generator, dtype=torch.int32, device=device)
            return order.repeat(count, 1).unbind()
        padded = math.ceil(elements / SET_ALIGNMENT) * SET_ALIGNMENT
        values = torch.empty((count, padded), dtype=TORCH_DTYPES[operand.dtype], device=device)
        sets = values.normal_(generator=generator)[:, :elements].view(count, *stored)
        return (sets.mT if operand.is_transposed else sets).unbind()

    return list(zip(*map(rotation, work.operands), strict=True))
