"""Fused attention's gradients, against autograd in float64."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import portile
import pytest

torch = pytest.importorskip("torch")
from dense_reference import normal  # noqa: E402

BOUNDS = {torch.float32: 1e-5, torch.float16: 9e-4, torch.bfloat16: 7.2e-3}
M, N = 21, 37
ROWS, KEYS = torch.arange(M)[:, None], torch.arange(N)
attention = partial(portile.attention, device="cpu")
merge = partial(portile.merge_attention, device="cpu")


def inputs(dtype=torch.float32, batches=(2, 2, 2)):
    shapes = (4, M, 16), (2, N, 16), (2, N, 8)
    return [normal(z, *shapes[i], dtype=dtype, seed=i) for i, z in enumerate(batches)]


def exact_attention(q, k, v, sinks=None, *, seen=True, bias=0, scale=0.25, softcap=0):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    logits = scale * q @ k.mT
    logits = softcap * (logits / softcap).tanh() if softcap else logits
    weights = (logits + bias).exp() * seen
    total = weights.sum(-1) + (0 if sinks is None else sinks.exp()[:, None])
    divisor = total.masked_fill(total == 0, 1)
    return weights @ v / divisor[..., None], divisor.log().masked_fill(total == 0, -math.inf)


def assert_near(got, exact, like, bound):
    assert (got.shape, got.dtype) == (like.shape, like.dtype)
    assert (got - exact).norm() <= bound * exact.norm()


def check(ours, exact, tensors, d_results=None):
    """Both functions return (out, lse). A gradient of None leaves that result unused."""
    own = [x.clone().requires_grad_() for x in tensors]
    wide = [x.double().requires_grad_() for x in tensors]
    results = ours(*own)
    d_results = d_results or [normal(*x.shape, dtype=x.dtype, seed=7) for x in results]
    for found in results, exact(*wide):
        used = [(x, d.to(x.dtype)) for x, d in zip(found, d_results, strict=True) if d is not None]
        torch.autograd.backward(*zip(*used, strict=True))
    for x, reference in zip(own, wide, strict=True):
        wanted = torch.zeros_like(reference) if reference.grad is None else reference.grad
        assert_near(x.grad, wanted, x, BOUNDS[tensors[0].dtype])


LENGTHS = torch.tensor([30, 0]).view(2, 1, 1, 1)
BIAS = normal(4, 1, N)
HOLES = (normal(2, 1, M, N) > 0) & (ROWS != 3)
CASES = {
    "plain": ({}, {}),
    "rows before every key": ({"is_causal": True, "query_offset": -4}, {"seen": KEYS <= ROWS - 4}),
    "window": ({"window": [3, None]}, {"seen": KEYS >= ROWS - 3}),
    "softcap": ({"softcap": 2, "scale": -0.5}, {"softcap": 2, "scale": -0.5}),
    "float mask": ({"mask": BIAS}, {"bias": BIAS}),
    "bool mask": ({"mask": HOLES.numpy()}, {"seen": HOLES}),
    "lengths": ({"key_lengths": [30, 0], "is_causal": True}, {"seen": KEYS <= ROWS + LENGTHS - M}),
}


@pytest.mark.parametrize("name", CASES)
def test_options(name):
    options, meaning = CASES[name]
    ours = partial(attention, return_lse=True, **options)
    check(ours, partial(exact_attention, **meaning), inputs())


@pytest.mark.parametrize("dtype", BOUNDS)
def test_each_type_with_sinks(dtype):
    def ours(q, k, v, sinks):
        return attention(q, k, v, sinks=sinks, mask=HOLES, return_lse=True)

    check(ours, partial(exact_attention, seen=HOLES), [*inputs(dtype), normal(4)])


@pytest.mark.parametrize("batches", [(1, 3, 3), (3, 1, 1), (3, 3, 1)], ids=str)
def test_shared_inputs(batches):
    check(partial(attention, return_lse=True), exact_attention, inputs(batches=batches))


@pytest.mark.parametrize(
    "d_results",
    [
        (normal(2, 8, M, 8)[:, ::2], None),
        (normal(2, 4, 8, M).mT, normal(M, 4, 2).permute(2, 1, 0)),
        (normal(8).expand(2, 4, M, 8), torch.ones(()).expand(2, 4, M)),
        (None, normal(2, 4, M)),
    ],
    ids=["gaps", "turned", "expanded", "only lse"],
)
def test_strided_gradients(d_results):
    check(partial(attention, return_lse=True), exact_attention, inputs(), d_results)


def test_packed_sequences():
    starts = {"query_starts": [0, 5, 9, M], "key_starts": np.array([0, 20, 20, N])}
    seen = torch.zeros(M, N, dtype=torch.bool)
    for rows, keys in zip(*map(pairwise, starts.values()), strict=True):
        seen[slice(*rows), slice(*keys)] = True
    ours = partial(attention, return_lse=True, **starts)
    check(ours, partial(exact_attention, seen=seen), inputs(batches=(1, 1, 1)))


LAYOUT = torch.tensor([[1, 0, 1], [0, 0, 0]])
SPARSE = portile.blocksparse.attention(LAYOUT, 16, "cpu")
IN_BLOCKS = LAYOUT[ROWS // 16, KEYS // 16] == 1


def test_a_layout():
    check(partial(SPARSE, return_lse=True), partial(exact_attention, seen=IN_BLOCKS), inputs())


def test_merged_parts_have_the_wholes_gradients():
    seen = HOLES & ((ROWS != 5) | (KEYS < 10))

    def ours(q, k, v):
        a, b = (
            attention(q, k[:, :, keys], v[:, :, keys], mask=seen[..., keys], return_lse=True)
            for keys in (slice(10), slice(10, None))
        )
        return merge(*a, *b)

    check(ours, partial(exact_attention, seen=seen), inputs())


def test_a_merge_broadcasts_and_ignores_an_empty_side():
    def exact(out_a, lse_a, out_b, lse_b):
        lse = torch.logaddexp(lse_a, lse_b)
        sides = (out_a, lse_a), (out_b, lse_b)
        return sum((own - lse).exp()[..., None] * out for out, own in sides), lse

    tensors = [normal(3, 5, 4), normal(3, 5), normal(5, 4, seed=1), normal(5, seed=1)]
    check(merge, exact, tensors)
    tensors[2][:], tensors[3][:] = math.nan, -math.inf
    out, lse = merge(*(x.requires_grad_() for x in tensors))
    (out.sum() + lse.sum()).backward()
    assert [x.grad.unique().tolist() for x in tensors] == [[1], [1], [0], [0]]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_explicit_call_stays_on_the_device(device, is_sparse):
    op = portile.blocksparse.attention(LAYOUT, 16)
    forward = op if is_sparse else portile.attention
    backward = op.backward if is_sparse else portile.attention_backward
    host, d_out = inputs(), normal(2, 4, M, 8, seed=7)
    tensors = [portile.to_device(x, device) for x in host]
    results = forward(*tensors, is_causal=True, return_lse=True)
    got = backward(*tensors, *results, d_out.numpy(), is_causal=True)

    wide = [x.double().requires_grad_() for x in host]
    seen = (KEYS <= ROWS) & (IN_BLOCKS if is_sparse else True)
    exact_attention(*wide, seen=seen)[0].backward(d_out.double())
    for gradient, reference, like in zip(got, wide, host, strict=True):
        assert_near(gradient.torch(), reference.grad, like, BOUNDS[torch.float32])
    d_q, d_k, d_v = backward(*tensors, *results, d_out, is_causal=True, needs=(False, True, False))
    assert (d_q, d_v) == (None, None)
    torch.testing.assert_close(d_k.torch(), got[1].torch())


def test_the_explicit_call_refuses_bad_arguments():
    q, k, v = (x.numpy() for x in inputs())
    out, lse = attention(q, k, v, return_lse=True)
    backward = partial(portile.attention_backward, q, k, v, out, device="cpu")
    with pytest.raises(TypeError, match="lse is float16"):
        backward(lse.astype(np.float16), out)
    with pytest.raises(TypeError, match="d_out is float16"):
        backward(lse, out.astype(np.float16))
    with pytest.raises(ValueError, match="d_out"):
        backward(lse, out[:1])
    with pytest.raises(ValueError, match="page_table"):
        backward(lse, out, key_lengths=[1, 1], page_table=[[0], [1]])


def test_a_mask_gets_no_gradient():
    with pytest.raises(ValueError, match=r"^mask wants a gradient"):
        attention(*inputs(), mask=BIAS.clone().requires_grad_())


def test_a_second_derivative_is_refused():
    q, k, v = inputs()
    (d_q,) = torch.autograd.grad(attention(q.requires_grad_(), k, v).sum(), q, create_graph=True)
    with pytest.raises(NotImplementedError, match="attention has no second derivative"):
        (d_q + q).sum().backward()


def test_no_gradient_passes_through_a_page_table():
    q, k, v = inputs()
    with pytest.raises(ValueError, match="no gradient through a page_table"):
        attention(q.requires_grad_(), k, v, key_lengths=[1, 1], page_table=[[0], [1]])


def test_options_are_kept_by_value():
    q, k, v = inputs()
    options = {
        "mask": HOLES.numpy().copy(),
        "sinks": np.ones(4, np.float32),
        "key_lengths": np.array([30, 25], np.int32),
        "window": [torch.tensor(9), 2],
        "scale": torch.tensor(0.5),
        "softcap": np.array(3.0),
        "query_offset": np.array(-1),
        "is_causal": torch.tensor(True),
    }
    (exact,) = torch.autograd.grad(attention(q.requires_grad_(), k, v, **options).sum(), q)
    out = attention(q, k, v, **options)
    options["window"][0].zero_()
    for name, value in options.items():
        value[1 if name == "window" else ...] = 0
    assert torch.equal(torch.autograd.grad(out.sum(), q)[0], exact)


@pytest.mark.parametrize("name", ["mask", "key_lengths"])
def test_a_changed_tensor_is_noticed(name):
    q, k, v = inputs()
    options = {"mask": HOLES.clone(), "key_lengths": torch.tensor([30, 25])}
    out = attention(q.requires_grad_(), k, v, **options)
    options[name].zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()
