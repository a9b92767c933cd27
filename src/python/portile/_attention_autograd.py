"""Fused attention's part in autograd."""

import operator
import sys
from typing import Any

from . import _core, _gradients, _tables, _torch
from ._autograd import Needs, Recorded, as_torch, recorder
from ._foreign import to_number

NAMES = "q", "k", "v", "mask", "sinks", "key_lengths", "page_table", "query_starts", "key_starts"


def record(needs: Needs, *arguments: Any) -> Recorded:
    inputs, options = arguments[:9], arguments[9:]

    def backward(*tensors: Any) -> Any:
        sinks, (out, lse, d_out, d_lse) = tensors[4], tensors[9:]
        found = _gradients.attention_backward(*tensors, *options, needs=needs[:3])
        if not needs[4]:
            return found
        weights = (sinks.float()[:, None] - lse).exp()
        terms = weights * (d_lse - (d_out.float() * out).sum(-1))
        return *found, None, terms.masked_fill(lse.isneginf(), 0).sum((0, 2)).to(sinks.dtype)

    results = _core.attention(*inputs, None, True, *options)
    return results, (*inputs, *results), backward


recorded = recorder("Attention", record, "attention")


def through_autograd(*arguments: Any) -> Any:
    inputs, (out, return_lse, device, layout) = list(arguments[:9]), arguments[9:13]
    scale, is_causal, offset, window, softcap = arguments[13:]
    if out is not None:
        return None
    if inputs[6] is not None:
        raise ValueError("there is no gradient through a page_table; call under torch.no_grad()")
    if _torch.is_tensor(inputs[3]):
        _torch.refuse_gradient(inputs[3], "mask")
    torch = sys.modules["torch"]
    for i, x in enumerate(inputs):
        if x is not None and not _torch.is_tensor(x):
            if i >= 5:
                inputs[i] = torch.from_numpy(_tables.export_table(x, NAMES[i]))
            else:
                is_bool = getattr(x, "dtype", None) == bool
                inputs[i] = torch.tensor(x) if is_bool else as_torch(x, NAMES[i])
    scale = None if scale is None else to_number(scale, "scale")
    window = window and tuple(None if side is None else operator.index(side) for side in window)
    options = scale, bool(is_causal), operator.index(offset), window, to_number(softcap, "softcap")
    results = recorded(*inputs, device, layout, *options)
    return results if return_lse else results[0]


run_attention = _core.with_fallback(_core.attention, through_autograd)


def record_merge(needs: Needs, *arguments: Any) -> Recorded:
    def backward(out_a: Any, lse_a: Any, out_b: Any, lse_b: Any, d_out: Any, d_lse: Any) -> Any:
        has_a, has_b = ~lse_a.isneginf(), ~lse_b.isneginf()
        gap = (lse_a - lse_b).where(has_a | has_b, 0)
        share_a, share_b = gap.sigmoid() * has_a, (-gap).sigmoid() * has_b
        lead = (d_out * (out_a.float() - out_b)).sum(-1).where(has_a & has_b, 0)
        shift = share_a * share_b * lead
        found = (
            share_a[..., None] * d_out,
            share_a * d_lse + shift,
            share_b[..., None] * d_out,
            share_b * d_lse - shift,
        )
        inputs = out_a, lse_a, out_b, lse_b
        return [d.sum_to_size(x.shape).to(x.dtype) for d, x in zip(found, inputs, strict=True)]

    return _core.merge_attention(*arguments), arguments[:4], backward


merged = recorder("Merge", record_merge, None)
run_merge = _core.with_fallback(
    _core.merge_attention,
    lambda *x: merged(*map(as_torch, x, ("out_a", "lse_a", "out_b", "lse_b")), x[4]),
)
