"""Softmax, Taylor attention and the explicit backward calls, on NumPy arrays."""

import numpy as np
import portile
import pytest
from support import DTYPES, assert_same, integers, run_code, wide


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


@pytest.mark.parametrize("relative", [(7,), (4, 7), (3, 1, 7), (2, 1, 4, 7), (2, 3, 4, 7)], ids=str)
@pytest.mark.parametrize("z", [2, 0])
def test_a_shared_gradient_is_the_sum_of_the_rows(device, relative, z):
    relative = tuple(z if length == 2 else length for length in relative)
    out, d_out = integers(z, 3, 4, 5), integers(z, 3, 4, 5, seed=1)
    options = {"scale": 0, "query_offset": 2, "device": device}
    _, whole = portile.softmax_backward(out, d_out, rel_logits=integers(z, 3, 4, 7), **options)
    axes = tuple(axis for axis, length in enumerate((1, 1, 1, *relative)[-4:]) if length == 1)
    for dtype in DTYPES:
        rel_logits = integers(*relative, dtype=dtype)
        _, shared = portile.softmax_backward(out, d_out, rel_logits=rel_logits, **options)
        assert_same(shared, whole.sum(axes).reshape(relative), dtype)


@pytest.mark.parametrize("place", ["x", "portile.to_device(x, device)"], ids=["NumPy", "Tensor"])
def test_a_shared_gradient_takes_memory_in_step_with_the_scores(device, place):
    code = f"""
        import functools, pathlib, numpy as np, portile
        device = "{device}"
        dense = functools.partial(portile.softmax_backward, device=device)
        def peak_after(tokens):
            blocks = tokens // 16
            sparse = portile.blocksparse.softmax(np.eye(blocks, dtype=np.int8)[None], 16, device)
            x = np.full((1, blocks, 16, 16), 1 / 16, np.float32)
            weights = {place}
            x = np.zeros(tokens, np.float32)
            rel_logits = {place}
            for call in sparse.backward, dense:
                gradient = call(weights, weights, rel_logits=rel_logits)[1]
                assert not (gradient if type(gradient) is np.ndarray else gradient.numpy()).any()
            return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        before = peak_after(64)
        print(peak_after(12000) - before)
    """
    assert int(run_code(code)) < 60_000  # KiB; a whole (M, E) array would be nine times that


def test_softmax_writes_no_subnormals(device):
    distances = np.abs(np.arange(512) - np.arange(512)[:, None])
    noise, d_out = np.random.default_rng(0).standard_normal((2, 512, 512), np.float32)
    out = portile.softmax(noise - np.float32(0.25 * distances), device=device)
    gradients = portile.softmax_backward(out, d_out, rel_logits=noise, scale=0.125, device=device)
    least_normal = np.finfo(np.float32).tiny
    for result in out, *gradients:
        assert least_normal <= np.abs(result[result != 0]).min() < 2 * least_normal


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
