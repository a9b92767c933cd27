"""PyTorch's mul, norms, rotary embedding and take."""

import torch
from operands import OperandSet
from peer import Peer, Sample, spread
from torch.nn import functional
from workloads import Work

RMS_EPS = 1e-6  # Portile's default. PyTorch's depends on the type


def run(work: Work, *inputs: torch.Tensor, out: torch.Tensor) -> None:
    x = inputs[0]
    if work.operation == "mul":
        torch.mul(x, inputs[1], out=out)
    elif work.operation == "take":
        torch.index_select(x, 0, inputs[1], out=out)
    elif work.operation == "rotary":
        turn("interleaved" in work.shape, x, inputs[1], inputs[2], out)
    # The norms have no out=, and a copy would count against them.
    elif work.operation == "rms_norm":
        out.data = functional.rms_norm(x, [x.shape[-1]], inputs[1], RMS_EPS)
    else:
        out.data = functional.layer_norm(x, [x.shape[-1]], inputs[1], inputs[2])


def turn(
    is_interleaved: bool, x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, out: torch.Tensor
) -> None:
    (a, b), (first, second) = (
        (whole[..., 0::2], whole[..., 1::2]) if is_interleaved else whole.chunk(2, -1)
        for whole in (x, out)
    )
    torch.mul(a, cos, out=first).addcmul_(b, sin, value=-1)
    torch.mul(b, cos, out=second).addcmul_(a, sin)


def peers(work: Work, sets: list[OperandSet]) -> list[Peer]:
    names = {"take": "index_select", "rotary": "mul and addcmul"}

    def call(*inputs: torch.Tensor, out: torch.Tensor) -> None:
        run(work, *inputs, out=out)

    return [Peer("pytorch", f"torch.{names.get(work.operation, work.operation)}", call, sets)]


def sample(work: Work, operands: OperandSet) -> Sample:
    *inputs, out = operands
    rows = spread(out.shape[-2], 32, out.device)
    got = out[..., rows, :].double()
    if work.operation == "take":
        return got, inputs[0][inputs[1][rows]].double()
    exact = torch.empty_like(got)
    run(work, *((x[..., rows, :] if x.ndim > 1 else x).double() for x in inputs), out=exact)
    return got, exact
