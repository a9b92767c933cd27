"""What every operation's peers share."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

Sample = tuple[torch.Tensor, torch.Tensor]  # some elements of a result, and their exact values


@dataclass(frozen=True)
class Peer:
    name: str
    kernel: str
    call: Callable[..., object]  # takes the inputs, and out=
    sets: Sequence[tuple[Any, ...]]  # the operands, in the form that `call` takes
    # It is entered around each burst, and isn't timed.
    setting: Callable[[], AbstractContextManager[object]] = nullcontext
    other_work: str = ""  # what it does, if that is not the workload


def spread(length: int, wanted: int, device: torch.device) -> torch.Tensor:
    """Evenly spaced indices, with both ends, as edges are where kernels go wrong."""
    count = min(length, wanted)
    return torch.tensor([i * (length - 1) // max(count - 1, 1) for i in range(count)]).to(device)
