"""A workload's random data, and the f64 check of a result."""

import math

import torch
from workloads import LAYERS, SOFTMAXES, Work

TORCH_DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
ERROR_BOUNDS = {"f32": 5e-6, "f16": 3e-4, "bf16": 2.4e-3}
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

    def rotation(shape: tuple[int, ...], dtype: str) -> tuple[torch.Tensor, ...]:
        elements = math.prod(shape)
        padded = math.ceil(elements / SET_ALIGNMENT) * SET_ALIGNMENT
        values = torch.empty((count, padded), dtype=TORCH_DTYPES[dtype], device=device)
        return values.normal_(generator=generator)[:, :elements].view(count, *shape).unbind()

    rotations = [rotation(shape, dtype) for shape, dtype in work.operands]
    for index, is_turned in enumerate((work.trans_a, work.trans_b)):
        if is_turned:
            rotations[index] = tuple(stored.mT for stored in rotations[index])
    return list(zip(*rotations, strict=True))


def spread(length: int, wanted: int, device: torch.device) -> torch.Tensor:
    """Evenly spaced indices, with both ends, as edges are where kernels go wrong."""
    count = min(length, wanted)
    return torch.tensor([i * (length - 1) // max(count - 1, 1) for i in range(count)]).to(device)


def sample_softmax(work: Work, operands: OperandSet) -> tuple[torch.Tensor, torch.Tensor]:
    rows = spread(work.z * work.h * work.m, 32, operands[0].device)
    *inputs, out = (x.reshape(-1, work.n)[rows].double() for x in operands)
    if work.operation == "softmax":
        return out, inputs[0].softmax(-1)
    weights, gradient = inputs
    return out, weights * (gradient - (weights * gradient).sum(-1, keepdim=True))


def sample_layer(work: Work, operands: OperandSet) -> tuple[torch.Tensor, torch.Tensor]:
    device = operands[0].device
    heads, rows = spread(work.z * work.h, 2, device), spread(work.n, 16, device)
    q, k, v, out = (x.flatten(0, -3)[heads].double() for x in operands)
    s = work.alpha * q[:, rows] @ k.mT
    weights = s.exp() if work.operation == "attention" else 1 + s + s * s / 2
    if work.is_causal:
        weights *= torch.arange(work.n, device=device) <= rows[:, None]
    return out[:, rows], weights @ v / weights.sum(-1, keepdim=True)


def sample(work: Work, operands: OperandSet) -> tuple[torch.Tensor, torch.Tensor]:
    """Some elements of the result, and their exact values."""
    device = operands[0].device
    if work.operation in SOFTMAXES:
        return sample_softmax(work, operands)
    if work.operation in LAYERS:
        return sample_layer(work, operands)
    if work.operation == "add":
        places = spread(operands[2].numel(), 2048, device)
        a, b, out = (x.expand(work.dims).take(places).double() for x in operands)
        return out, a + b

    batches = spread(work.z * work.h, 2, device)
    rows = spread(work.m, 32, device)
    cols = spread(work.n, 2048 // len(rows), device)
    a, b, out = (x.reshape(-1, *x.shape[-2:])[batches] for x in operands)
    if work.operation == "k_cross_mm":
        first, second = torch.triu_indices(work.d, work.d, 1, device=device)[:, rows]
        left = 2 * a.mT[:, first].double() * a.mT[:, second].double()
    else:
        left = work.alpha * a[:, rows].double()
    right = b[:, :, cols].double()
    return out[:, rows][:, :, cols].double(), left @ right


def relative_error(work: Work, operands: OperandSet) -> float:
    got, exact = sample(work, operands)
    return math.sqrt((got - exact).square().sum() / exact.square().sum())
