"""The rest of a transformer block with PyTorch's tensors, against its own gradients in float64."""

import operator
from functools import partial

import portile
import pytest

torch = pytest.importorskip("torch")
from dense_reference import normal  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.testing import assert_close  # noqa: E402

ACTIVATIONS = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
COS, SIN = normal(3, 2, seed=5), normal(2, seed=6)
INDICES = torch.tensor([[2, 0], [2, 2]])


def linear(name):
    return (
        lambda a, b, bias: portile.matmul(a, b, alpha=0.5, bias=bias, activation=name),
        lambda a, b, bias: ACTIVATIONS[name](0.5 * a @ b + bias),
    )


def rotary(x):
    a, b = x[..., :2], x[..., 2:4]
    return torch.cat([a * COS - b * SIN, b * COS + a * SIN, x[..., 4:]], -1)


def interleaved(x):
    return rotary(x[..., [0, 2, 1, 3, 4]])[..., [0, 2, 1, 3, 4]]


# Portile's call, PyTorch's, and the inputs' shapes.
CALLS = {
    f"matmul with {name}": (*linear(name), (2, 3, 5), (5, 4), (4,)) for name in ACTIVATIONS
} | {
    "matmul by a vector": (*linear("silu"), (2, 3, 5), (5,), (2, 1)),
    "matmul of a vector": (*linear("gelu"), (5,), (2, 5, 3), (3,)),
    "mul": (portile.mul, torch.mul, (2, 1, 4), (2, 3, 4)),
    "numbers": (lambda x: portile.add(portile.mul(0.5, x), 3), lambda x: 0.5 * x + 3, (4,)),
    "rms_norm": (
        partial(portile.rms_norm, eps=0.25),
        lambda x, weight: functional.rms_norm(x, [8], weight, 0.25),
        *((2, 3, 8), (8,)),
    ),
    "layer_norm": (
        portile.layer_norm,
        lambda x, weight, bias: functional.layer_norm(x, [8], weight, bias),
        *((2, 3, 8), (8,), (8,)),
    ),
    "bare layer_norm": (portile.layer_norm, lambda x: functional.layer_norm(x, [8]), (8,)),
    "rotary": (lambda x: portile.rotary(x, COS, SIN), rotary, (2, 3, 5)),
    "interleaved": (lambda x: portile.rotary(x, COS, SIN, interleaved=True), interleaved, (3, 5)),
    "take": (lambda table: portile.take(table, INDICES), lambda table: table[INDICES], (4, 2, 3)),
}


def derivatives(call, inputs):
    """The result, a loss's gradients, and those of a second loss on them."""
    inputs = [x.clone().requires_grad_() for x in inputs]
    result = call(*inputs)
    first = torch.autograd.grad(result.sin().sum(), inputs, create_graph=True)
    second = torch.autograd.grad(sum(x.square().sum() for x in first), inputs)
    return [x.float() for x in (result, *first, *second)]


@pytest.mark.parametrize("name", CALLS)
def test_first_and_second_derivatives(name):
    ours, theirs, *shapes = CALLS[name]
    inputs = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    exact = derivatives(theirs, [x.double() for x in inputs])
    assert_close(derivatives(ours, inputs), exact, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", CALLS)
def test_vmap_over_each_input_alone(name):
    ours, theirs, *shapes = CALLS[name]
    for mapped in range(len(shapes)):
        inputs = [normal(*[3] * (i == mapped), *shape, seed=i) for i, shape in enumerate(shapes)]
        axes = tuple(0 if i == mapped else None for i in range(len(shapes)))
        assert_close(torch.vmap(ours, axes)(*inputs), torch.vmap(theirs, axes)(*inputs))


def test_a_norms_gradient_survives_squares_that_overflow():
    x = normal(8)
    small, large = (derivatives(portile.rms_norm, [x * scale])[1] for scale in (2.0**10, 2.0**70))
    assert_close(large * 2.0**70, small * 2.0**10)


def test_a_bad_index_gives_the_table_no_gradient():
    table = normal(3, 2).requires_grad_()
    portile.take(table, [1, -1, 3, 1]).backward(torch.ones(4, 2))
    assert table.grad.tolist() == [[0, 0], [2, 2], [0, 0]]


def test_a_gradient_that_is_not_offered_is_an_error():
    x, wanting = normal(3, 4), COS.clone().requires_grad_()
    for call, name in [
        (lambda: portile.rotary(x, wanting, SIN), "cos"),
        (lambda: portile.rms_norm(x, eps=wanting[0, 0]), "eps"),
        (lambda: portile.rms_norm(wanting, out=COS.clone()), "x"),
        (lambda: portile.to_device(COS, "cpu") * wanting, "b"),
    ]:
        with pytest.raises(ValueError, match=f"^{name} wants a gradient"):
            call()
    with pytest.raises((ValueError, NotImplementedError), match="gradient"):
        torch.func.grad(lambda sin: portile.rotary(x, COS, sin).sum())(SIN)


def test_an_update_in_place_is_never_lost():
    x, tensor = COS.clone(), portile.to_device(COS, "cpu")
    for update in operator.iadd, operator.imul:
        with pytest.raises(TypeError, match="put it on the right"):
            update(x, tensor)
    assert_close((x @ (tensor * x).T).torch(), x @ (x * x).T)


def test_options_are_saved_by_value():
    x, eps, flag, indices = normal(3, 5), torch.tensor(0.5), torch.tensor(True), [2, 0, 0]

    def gradient(then):
        leaf = x.clone().requires_grad_()
        normed = portile.rms_norm(portile.take(leaf, indices), eps=eps)
        result = portile.rotary(normed, COS, SIN, interleaved=flag)
        then()
        return torch.autograd.grad(result, leaf, x)

    exact = gradient(lambda: None)
    assert_close(gradient(lambda: (eps.add_(9), flag.zero_(), indices.reverse())), exact)


def test_autocast_of_an_activation_and_float32_parameters():
    x = normal(3, 8).bfloat16()
    weight, bias = (torch.nn.Parameter(normal(*shape)) for shape in ((8, 8), (8,)))
    with torch.autocast("cpu", torch.bfloat16):
        y = portile.matmul(portile.rms_norm(x, bias), weight, bias=bias, activation="silu")
        assert portile.mul(y, bias).dtype == torch.float32
        assert portile.mul(y, 0.1).dtype == torch.bfloat16
    exact = functional.rms_norm(x.float(), [8], bias, 1e-6).bfloat16().float()
    exact = functional.silu(exact @ weight.bfloat16().float() + bias)
    assert_close(y, exact.bfloat16())
    got, wanted = (torch.autograd.grad(z.float().sum(), (weight, bias)) for z in (y, exact))
    assert_close(got, wanted, rtol=0.03, atol=0.1)
