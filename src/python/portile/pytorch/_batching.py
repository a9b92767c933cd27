"""Rules for vmap. Each makes one call for all the samples, or leaves them to a loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import torch

# As in _operator.py, which imports this.
Call: TypeAlias = Any
Operator: TypeAlias = Any

MAX_RANK = 8

# A rule gets a call whose tensors all have the samples as their first axis, and the names of those
# that differ among samples. Its results have that axis too. None asks for the loop.
Rule: TypeAlias = "Callable[[Operator, Call, set[str]], Any]"


def each(function: Callable[..., Any], *results: Any) -> Any:
    """Maps over the corresponding tensors of an operator's results."""
    if isinstance(results[0], tuple):
        return tuple(each(function, *group) for group in zip(*results, strict=True))
    return None if results[0] is None else function(*results)


def tensors_of(operator: Operator, call: Call) -> dict[str, Any]:
    return {name: x for name, x in zip(operator.tensor_names, call, strict=False) if x is not None}


def run(operator: Operator, info: Any, axes: tuple[int | None, ...], *arguments: Any) -> Any:
    call, axis_of = operator.call_type(*arguments), operator.call_type(*axes)._asdict()
    tensors = {
        name: x.expand(info.batch_size, *x.shape)
        if axis_of[name] is None
        else x.movedim(axis_of[name], 0)
        for name, x in tensors_of(operator, call).items()
    }
    varying = {name for name in tensors if axis_of[name] is not None}
    results = operator.batching(operator, call._replace(**tensors), varying)
    if results is None:
        samples = [
            operator(*call._replace(**{name: x[i] for name, x in tensors.items()}))
            for i in range(info.batch_size)
        ]
        results = each(lambda *parts: torch.stack(parts), *samples)
    return results, each(lambda _: 0, results)


def padded(x: Any, rank: int) -> Any:
    """With axes of length 1 after the first, as broadcasting would put them in each sample."""
    return x[(slice(None),) + (None,) * (rank - x.ndim)]


def unpadded(results: Any, *tensors: Any) -> Any:
    """Gives each result the shape of its tensor, if it has one."""
    if results is None:
        return None
    pairs = zip(results, tensors, strict=True)
    return tuple(x if x is None or own is None else x.reshape(own.shape) for x, own in pairs)


def as_batch_axis(operator: Operator, call: Call, own_axes: int, **others: int) -> Any:
    """For operations that broadcast any leading axes. `own_axes` counts the rest, and `others`
    does for the tensors that differ in that."""
    tensors = tensors_of(operator, call)
    batch_ranks = [x.ndim - others.get(name, own_axes) for name, x in tensors.items()]
    rank = max(batch_ranks)
    if min(batch_ranks) < 1 or rank + own_axes > MAX_RANK:
        return None
    tensors = {name: padded(x, rank + others.get(name, own_axes)) for name, x in tensors.items()}
    return operator(*call._replace(**tensors))


def as_part_of_z(operator: Operator, call: Call, varying: set[str], **ranks: int) -> Any:
    """For operations with the one batch axis Z. `ranks` names the tensors that have it."""
    tensors = tensors_of(operator, call)
    with_z = {name: x for name, x in tensors.items() if name in ranks}
    if varying - set(ranks) or any(x.ndim != 1 + ranks[name] for name, x in with_z.items()):
        return None
    leading = [x.shape[:2] for x in with_z.values()]
    joined = torch.broadcast_shapes(*leading)  # type: ignore[no-untyped-call]
    # A shared input's gradient is a sum over Z, which must stay within its sample.
    if joined[0] == 0 or (operator.name.endswith("_backward") and is_any_shared(with_z, joined)):
        return None
    tensors = {
        name: x.expand(*joined, *x.shape[2:]).flatten(0, 1) if name in ranks else x[0]
        for name, x in tensors.items()
    }
    return each(lambda x: x.unflatten(0, joined), operator(*call._replace(**tensors)))


def is_any_shared(tensors: dict[str, Any], joined: torch.Size) -> bool:
    return any(x.shape[:2] != joined for name, x in tensors.items() if name != "mask")
