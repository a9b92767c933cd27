"""Fused attention on PyTorch's tensors, beside scaled_dot_product_attention."""

import portile
import pytest
from attention_reference import normal

torch = pytest.importorskip("torch")

Q, (K, V) = torch.from_numpy(normal(2, 4, 37, 64)), torch.from_numpy(normal(2, 2, 2, 70, 64))
MASK = torch.from_numpy(normal(2, 1, 37, 70))
BOUNDS = {torch.float32: 5e-6, torch.float16: 4.5e-4, torch.bfloat16: 3.6e-3}


def assert_matches(got, q, k, v, mask=None, **options):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    mask = mask.double() if mask is not None and mask.is_floating_point() else mask
    exact = torch.nn.functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), mask, **options
    )
    assert (type(got), got.dtype, got.shape) == (torch.Tensor, q.dtype, exact.shape)
    assert (got - exact).norm() <= BOUNDS[q.dtype] * exact.norm()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True},
        {"scale": 0.3},
        {"mask": MASK},
        {"mask": (MASK > 0)[0].mT.contiguous().mT},
    ],
    ids=["plain", "causal", "scale", "float mask", "bool mask"],
)
def test_beside_pytorch(device, options):
    assert_matches(portile.attention(Q, K, V, **options, device=device), Q, K, V, **options)


@pytest.mark.parametrize("dtype", BOUNDS)
def test_each_type(dtype):
    q, k, v = (x.to(dtype) for x in (Q, K, V))
    out, lse = portile.attention(q, k, v, is_causal=True, return_lse=True, device="cpu")
    assert_matches(out, q, k, v, is_causal=True)
    assert (lse.dtype, lse.shape) == (torch.float32, q.shape[:3])


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.int16])
def test_tables(device, dtype):
    lengths = torch.tensor([50, 0, 3], dtype=dtype)[::2]
    got = portile.attention(Q, K, V, key_lengths=lengths, device=device)
    assert_matches(got, Q, K, V, torch.arange(70) < lengths.view(2, 1, 1, 1))
    assert torch.equal(portile.attention(Q, K, V, key_lengths=list(lengths), device=device), got)


def test_an_int64_entry_does_not_wrap():
    got = portile.attention(Q, K, V, key_lengths=torch.tensor([2**32 + 5, 5]), device="cpu")
    assert got.isnan().flatten(1).float().mean(1).tolist() == [1, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.complex64])
def test_a_table_of_another_type_is_refused(dtype):
    with pytest.raises(TypeError, match="must hold integers"):
        portile.attention(Q, K, V, key_lengths=torch.ones(2, dtype=dtype), device="cpu")


def test_out_has_its_version_bumped():
    out = torch.empty_like(Q)
    assert portile.attention(Q, K, V, out=out, device="cpu") is out
    assert out._version == 1


ARGUMENTS = {
    "q": Q,
    "k": K,
    "v": V,
    "mask": MASK,
    "sinks": torch.zeros(4),
    "scale": torch.tensor(0.1),
    "softcap": torch.tensor(30.0),
    "out": torch.empty_like(Q),
}
SPARSE = portile.blocksparse.attention([[1, 1]], 64, "cpu")


@pytest.mark.parametrize("name", ARGUMENTS)
@pytest.mark.parametrize("call", [lambda **x: portile.attention(**x, device="cpu"), SPARSE])
def test_a_gradient_is_never_lost_silently(call, name):
    arguments = ARGUMENTS | {name: ARGUMENTS[name].clone().requires_grad_()}
    with pytest.raises(ValueError, match=f"^{name} wants a gradient"):
        call(**arguments)
    with torch.no_grad():
        assert torch.equal(call(**arguments).clone(), call(**ARGUMENTS))


def test_merging():
    halves = [
        portile.attention(Q, K[:, :, keys], V[:, :, keys], return_lse=True, device="cpu")
        for keys in (slice(30), slice(30, None))
    ]
    assert_matches(portile.merge_attention(*halves[0], *halves[1], device="cpu")[0], Q, K, V)
