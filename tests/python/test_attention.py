"""Softmax, Taylor attention and the explicit backward calls, on NumPy arrays."""

import numpy as np
import portile
import pytest
from support import DTYPES, assert_same, integers, wide


def assert_close(got, exact):
    assert (type(got), got.shape, got.dtype) == (np.ndarray, exact.shape, np.float32)
    assert np.linalg.norm(got - exact) <= 5e-6 * np.linalg.norm(exact)


def softmax(logits):
    weights = np.exp(wide(logits) - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("shape", [(9,), (2, 5, 9), (0, 4)])
def test_softmax_in_place_on_a_strided_view(device, shape):
    whole = integers(*shape, 2)
    view, neighbours = whole[..., 0], whole[..., 1].copy()
    exact = softmax(100 + view / 2)
    view += 200
    assert portile.softmax(view, scale=0.5, out=view, device=device) is view
    assert_close(view, exact)
    assert_same(whole[..., 1], neighbours)


def test_softmaxs_masks_and_relative_logits(device):
    zeros, rel_logits = np.zeros((3, 3), np.float32), np.log(np.float32([3, 1]))
    options = {"is_causal": True, "query_offset": -1, "device": device}
    assert np.isnan(portile.softmax(zeros, **options)[0]).all()
    got = portile.softmax(zeros, rel_logits=rel_logits, zero_masked_rows=True, **options)
    assert_close(got, np.array([[0, 0, 0], [1, 0, 0], [0.75, 0.25, 0]]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_softmax_mixes_types(dtype):
    a = integers(4, 6, dtype=dtype)
    assert portile.softmax(a, rel_logits=integers(6), device="cpu").dtype == dtype
    assert_close(portile.softmax(a, out=integers(4, 6), device="cpu"), softmax(wide(a)))


def test_softmax_backward(device):
    out, d_out = softmax(integers(2, 4, 4)).astype(np.float32), integers(2, 4, 4, seed=1)
    d_logits = out * (d_out - (wide(out) * d_out).sum(-1, keepdims=True))
    assert_close(portile.softmax_backward(out, d_out, scale=3, device=device), 3 * d_logits)
    d_a, d_rel_logits = portile.softmax_backward(
        out, d_out, rel_logits=integers(3), d_a=d_out, device=device
    )
    assert d_a is d_out
    assert_close(d_a, d_logits)
    assert_close(d_rel_logits, np.array([d_logits.trace(n, 1, 2).sum() for n in (-2, -1, 0)]))


def test_gradients_are_chosen_and_accumulated(device):
    product = portile.blocksparse.matmul([[1]], 16, "sdd", device)
    a, b, d_out = integers(2, 1, 16, 7), integers(1, 1, 7, 16), integers(2, 1, 16, 16)
    exact = (a.swapaxes(2, 3) @ d_out).sum(0, keepdims=True)
    total = np.ones_like(b)
    d_a, d_b = product.backward(a, b, d_out, needs=(False, True), d_b=total, alpha=2, beta=1)
    assert d_a is None
    assert d_b is total
    assert_same(total, 2 * exact + 1)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("scale", [None, 0, -0.125])
def test_taylor_attention(device, causal, scale):
    q, k, v = integers(2, 3, 70, 4), integers(2, 1, 70, 4), integers(70, 5)
    s = (0.5 if scale is None else scale) * wide(q) @ k.swapaxes(2, 3)
    weights = (1 + s + s * s / 2) * (np.tri(70) if causal else 1)
    got = portile.taylor_attention(q, k, v, scale=scale, causal=causal, device=device)
    assert_close(got, weights @ v / weights.sum(-1, keepdims=True))


def test_taylor_attention_stays_on_the_device(device):
    q, k, v = integers(3, 4), integers(70, 4), integers(2, 70, 5)
    result = portile.taylor_attention(q, k, portile.to_device(v, device))
    assert result.device.name == device
    out = np.empty((2, 3, 5), np.float32)
    assert_same(result.numpy(), portile.taylor_attention(q, k, v, out=out, device=device))


def test_outputs_may_not_overlap(device):
    product = portile.blocksparse.matmul([[1]], 16, "sdd", device)
    x, gradient = integers(1, 1, 16, 16), np.ones((1, 1, 16, 16), np.float32)
    with pytest.raises(ValueError, match=r"d_b.*d_a"):
        product.backward(x, x, x, d_a=gradient, d_b=gradient)
    with pytest.raises(ValueError, match=r"out.*rel_logits"):
        portile.softmax(x, rel_logits=gradient, out=gradient, device=device)
    assert (gradient == 1).all()
