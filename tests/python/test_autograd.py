"""Gradients of the dense operations, against PyTorch in float64."""

from functools import partial

import numpy as np
import portile
import pytest

torch = pytest.importorskip("torch")
import dense_reference as reference  # noqa: E402
from dense_reference import assert_close, assert_same_gradients, normal  # noqa: E402

HALVES = [torch.float16, torch.bfloat16]


@pytest.mark.parametrize(
    "shapes", [((3, 4), (3, 4)), ((2, 1, 4), (3, 1)), ((), (5,)), ((0, 3), (3,))]
)
def test_add(device, shapes):
    a, b = normal(*shapes[0]), normal(*shapes[1], seed=1)
    assert_same_gradients(partial(portile.add, device=device), torch.add, a, b)


PRODUCTS = [
    ((5, 7), (7, 3)),
    ((2, 3, 5, 7), (7, 4)),
    ((2, 1, 5, 7), (3, 7, 4)),
    ((7,), (2, 7, 3)),
    ((2, 5, 7), (7,)),
    ((7,), (7,)),
    ((0, 5, 7), (7, 3)),
    ((5, 0), (2, 0, 3)),
    ((1, 1, 2, 1, 1, 2, 3, 4), (4,)),
]


@pytest.mark.parametrize("shapes", PRODUCTS, ids=str)
def test_matmul(shapes):
    a, b = normal(*shapes[0]), normal(*shapes[1], seed=1)
    ours = partial(portile.matmul, alpha=-0.75, device="cpu")
    assert_same_gradients(ours, lambda a, b: -0.75 * (a @ b), a, b)


def test_matmul_on_opencl(opencl):
    a, b = normal(2, 1, 5, 7), normal(3, 7, 4)
    assert_same_gradients(partial(portile.matmul, device=opencl), torch.matmul, a, b)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("out_dtype", [None, torch.float32])
def test_a_shared_weights_gradient_is_rounded_once(dtype, out_dtype):
    a, b = normal(50, 3, 40, dtype=dtype), normal(40, 30, dtype=dtype)
    ours = partial(portile.matmul, out_dtype=out_dtype, device="cpu")
    assert_same_gradients(ours, torch.matmul, a, b, out_dtype=out_dtype)


def test_a_wide_gradient_is_not_narrowed_first():
    a, b = torch.ones(1, 1).half().requires_grad_(), torch.full((1, 1), 2.0**-10).half()
    portile.matmul(a, b, out_dtype="f32", device="cpu").backward(torch.full((1, 1), 2.0**20))
    assert a.grad.item() == 2**10


def test_second_derivatives_of_add_and_matmul():
    def penalty(add, matmul, a, b):
        gradients = torch.autograd.grad(
            add(matmul(a, b), b[0]).square().sum(), (a, b), create_graph=True
        )
        return torch.cat([gradient.flatten() for gradient in gradients])

    ours = partial(
        penalty, partial(portile.add, device="cpu"), partial(portile.matmul, device="cpu")
    )
    assert_same_gradients(
        ours, partial(penalty, torch.add, torch.matmul), normal(2, 4, 3), normal(3, 5)
    )


@pytest.mark.parametrize("relative", [(2, 3, 5, 9), (3, 5, 20), (2, 1, 1, 4), (9,)], ids=str)
@pytest.mark.parametrize(
    "masking",
    [{}, {"is_causal": True, "query_offset": 2}, {"is_causal": True, "query_offset": -2}],
    ids=str,
)
def test_softmax(device, relative, masking):
    def ours(a, rel_logits):
        return portile.softmax(
            a, rel_logits=rel_logits, scale=-0.7, zero_masked_rows=True, device=device, **masking
        )

    exact = partial(reference.softmax, scale=-0.7, **masking)
    assert_same_gradients(ours, exact, normal(2, 3, 5, 9), normal(*relative, seed=1))


@pytest.mark.parametrize("dtype", HALVES)
def test_softmax_of_halves(dtype):
    def ours(a, rel_logits):
        return portile.softmax(a, rel_logits=rel_logits, device="cpu")

    # The gradients are rounded, and so is the result from which they are computed.
    inputs = normal(4, 40, 50, dtype=dtype), normal(40, 50)
    assert_same_gradients(ours, reference.softmax, *inputs, bound=2 * reference.BOUNDS[dtype])


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1)])
def test_softmaxs_scale_gets_its_gradient(device, shape):
    is_masked = torch.eye(6, 9, dtype=torch.bool)

    def ours(a, scale):
        return portile.softmax(a.masked_fill(is_masked, -torch.inf), scale=scale, device=device)

    def exact(a, scale):
        return reference.softmax(a, is_masked=is_masked, scale=scale.reshape(()))

    assert_same_gradients(
        ours, exact, normal(6, 9), torch.full(shape, 0.6, dtype=torch.float64), bound=5e-6
    )


def test_only_one_input_wants_a_gradient():
    a, b = normal(3, 4).numpy(), normal(4, 2).requires_grad_()
    exact = torch.tensor(a).double().T @ torch.ones(3, 2).double()
    result = portile.matmul(a, b, device="cpu")
    a[...] = 0
    result.sum().backward()
    assert_close(b.grad, exact)


def test_a_changed_input_is_noticed():
    a, b = normal(3, 3).requires_grad_(), normal(3, 3)
    result = portile.matmul(a, b, device="cpu")
    b += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


SPARSE_MATMUL = portile.blocksparse.matmul([[1]], 16, "dsd", "cpu")
SPARSE_SOFTMAX = portile.blocksparse.softmax([[1]], 16, "cpu")


@pytest.mark.parametrize(
    "call", [partial(portile.softmax, device="cpu"), SPARSE_SOFTMAX, lambda x: SPARSE_MATMUL(x, x)]
)
def test_a_second_derivative_is_refused_and_never_zero(call):
    x = normal(1, 1, 16, 16).requires_grad_()
    (gradient,) = torch.autograd.grad(call(x), x, normal(*x.shape, seed=1), create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(gradient.sum() + x.sum(), x)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, plain: portile.add(plain, plain, out=x),
        lambda x, plain: portile.add(x, x, out=plain),
        lambda x, plain: portile.matmul(x, x, out=plain),
        lambda x, plain: portile.softmax(plain, rel_logits=x, out=plain),
        lambda x, plain: portile.softmax(plain, scale=x[0, 0, 0, 0], out=plain),
        lambda x, plain: portile.matmul(x, x, alpha=x[0, 0, 0, 0]),
        lambda x, plain: SPARSE_MATMUL(x, x, plain),
        lambda x, plain: SPARSE_SOFTMAX(x, out=plain),
        lambda x, plain: SPARSE_MATMUL.backward(x, plain, plain),
        lambda x, plain: portile.softmax_backward(plain, x),
        lambda x, plain: portile.k_cross_mm_backward(x[..., :2], plain, plain[..., :1, :]),
        lambda x, plain: portile.taylor_attention(x, x, x, out=plain),
        lambda x, plain: portile.taylor_attention_backward(plain, plain, x, plain),
        lambda x, plain: portile.to_device(x),
    ],
)
def test_a_gradient_is_never_lost_silently(call):
    parameter, plain = torch.nn.Parameter(normal(1, 1, 16, 16)), torch.ones(1, 1, 16, 16)
    with pytest.raises(ValueError, match=r"wants a gradient.*detach"):
        call(parameter, plain)
    assert plain.eq(1).all()
    with torch.no_grad():
        assert call(parameter, plain) is not None


def test_a_device_tensor_cannot_carry_a_gradient():
    with pytest.raises(ValueError, match=r"b is a portile.Tensor.*b\.torch\(\)"):
        portile.add(normal(3).requires_grad_(), portile.to_device(normal(3), "cpu"))


@pytest.mark.parametrize("holder", [torch.tensor, np.array])
@pytest.mark.parametrize("call", [partial(portile.softmax, device="cpu"), SPARSE_SOFTMAX])
@pytest.mark.parametrize(
    ("option", "later"),
    [("query_offset", 5), ("is_causal", False), ("zero_masked_rows", False), ("scale", 3.0)],
)
def test_softmaxs_gradient_follows_the_forward_calls_options(call, holder, option, later):
    options = {"query_offset": -2, "is_causal": True, "zero_masked_rows": True, "scale": 0.5}
    inputs = [normal(1, 1, 16, 16, seed=seed).requires_grad_() for seed in (0, 1)]
    d_out, held = normal(1, 1, 16, 16, seed=2), holder(options[option])
    exact = call(inputs[0], rel_logits=inputs[1], **options)
    result = call(inputs[0], rel_logits=inputs[1], **options | {option: held})
    held[...] = later
    got, wanted = (torch.autograd.grad(out, inputs, d_out) for out in (result, exact))
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


@pytest.mark.parametrize("holder", [torch.tensor, np.array])
@pytest.mark.parametrize("call", [partial(portile.matmul, device="cpu"), SPARSE_MATMUL])
def test_a_products_gradient_follows_the_forward_calls_options(call, holder):
    a, b, alpha = normal(1, 1, 16, 16).requires_grad_(), normal(1, 1, 16, 16), holder(2.0)
    exact = 2 * torch.ones_like(b).double() @ b.double().mT
    result = call(a, b.numpy(), alpha=alpha)
    alpha[...] = b[...] = 7
    d_out = torch.ones_like(result)
    with torch.device("meta"):
        result.backward(d_out)
    assert_close(a.grad, exact)
