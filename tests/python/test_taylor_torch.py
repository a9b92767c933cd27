"""Autograd through Taylor attention and k_cross_mm, and a state under PyTorch's machinery."""

from functools import partial

import numpy as np
import portile
import pytest
from support import ROOT, run_python

torch = pytest.importorskip("torch")
from dense_reference import BOUNDS, assert_close, assert_same_gradients, normal  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

taylor = partial(portile.taylor_attention, device="cpu")
assert_same = partial(torch.testing.assert_close, rtol=0, atol=0)


def reference(q, k, v, scale=None, causal=False, key_mask=None):
    """With `causal`, the queries are the last tokens."""
    s = (q.shape[-1] ** -0.5 if scale is None else scale) * q @ k.mT
    weights = 1 + s + s * s / 2
    if causal:
        weights = weights.tril(k.shape[-2] - q.shape[-2])
    if key_mask is not None:
        weights = weights * key_mask[..., None, :]
    return weights @ v / weights.sum(-1, keepdim=True).clamp(min=0.25)


def grouped(tokens=24, dtype=torch.float32):
    """Three query heads share each key head."""
    shapes = (2, 3, tokens, 4), (2, 1, tokens, 4), (2, 1, tokens, 5)
    return [normal(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]


def leaves(tensors):
    return [x.detach().requires_grad_() for x in tensors]


def new_state():
    return torch.zeros(2, 1, 15, 6)


@pytest.mark.parametrize("dtype", BOUNDS, ids=str)
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("key_mask", [None, normal(2, 1, 24) > 0], ids=["all keys", "masked"])
def test_gradients(dtype, causal, key_mask):
    options = {"causal": causal, "key_mask": key_mask, "scale": 0.7}
    calls = partial(taylor, **options), partial(reference, **options)
    assert_same_gradients(*calls, *grouped(dtype=dtype))


def test_gradients_of_any_broadcast(device):
    inputs = normal(3, 7, 4), normal(2, 1, 30, 4), normal(30, 5)
    assert_same_gradients(partial(portile.taylor_attention, device=device), reference, *inputs)


def pair_sums(k, v):
    i, j = torch.triu_indices(k.shape[-1], k.shape[-1], 1)
    return 2 * (k[..., i] * k[..., j]).mT @ v


@pytest.mark.parametrize("dtype", BOUNDS, ids=str)
def test_k_cross_gradients(dtype):
    k, v = normal(2, 1, 30, 6, dtype=dtype), normal(3, 30, 4, dtype=dtype)
    ours = partial(portile.k_cross_mm, precision="ieee", device="cpu")
    assert_same_gradients(ours, pair_sums, k, v, out_dtype=torch.float32)
    fixed = partial(ours, k), partial(pair_sums, k.double())
    assert_same_gradients(*fixed, v, out_dtype=torch.float32)


def in_halves(state, q, k, v, **options):
    halves = zip(*(x.chunk(2, -2) for x in (q, k, v)), strict=True)
    attend = partial(portile.taylor_attention, causal=True, state=state, **options)
    return torch.cat([attend(*half) for half in halves], -2)


def exact_halves(q, k, v):
    """No gradient passes from the second half to the keys of the first."""
    (q1, q2), (k1, k2), (v1, v2) = (x.chunk(2, -2) for x in (q, k, v))
    seen = torch.cat([k1.detach(), k2], -2), torch.cat([v1.detach(), v2], -2)
    return torch.cat([reference(q1, k1, v1, causal=True), reference(q2, *seen, causal=True)], -2)


def final_state(q, k, v):
    state = new_state()
    in_halves(state, q, k, v, device="cpu")
    return state


@pytest.mark.parametrize("kind", ["torch", "numpy", "Tensor"])
def test_the_backward_pass_sees_each_calls_own_state(device, kind):
    state, options = new_state(), {"device": device}
    if kind == "Tensor":
        state, options = portile.to_device(state, device), {}
    elif kind == "numpy":
        state = state.numpy()
    assert_same_gradients(partial(in_halves, state, **options), exact_halves, *grouped())
    # This would fail if the state had joined the graph.
    assert_close(torch.from_numpy(np.asarray(state)), final_state(*grouped()).double())


class Names(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen.append(str(function))
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("mode", "snapshots"), [(torch.enable_grad, 1), (torch.no_grad, 0), (torch.inference_mode, 0)]
)
def test_a_snapshot_is_taken_only_for_a_gradient(mode, snapshots):
    inputs = leaves(grouped())
    with mode():
        state, watched = new_state(), new_state()
        out = taylor(*inputs, state=state)
        with Names() as names:
            assert_same(taylor(*inputs, state=watched), out)
    assert names.seen.count("portile.copy.default") == snapshots == out.requires_grad
    assert state.any()
    assert_same(watched, state)


@pytest.mark.parametrize("wants_gradient", [False, True])
def test_autograd_notices_a_states_update(wants_gradient):
    state, weight = new_state(), torch.ones((), requires_grad=True)
    loss = (state * weight).sum()
    taylor(*(x.requires_grad_(wants_gradient) for x in grouped()), state=state)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_gradient_follows_the_forward_calls_options():
    inputs, mask = leaves(grouped()), normal(24) > 0
    options = {"scale": np.array(0.2), "causal": np.array(True), "key_mask": mask.numpy().copy()}
    exact = taylor(*inputs, scale=0.2, causal=True, key_mask=mask)
    out = taylor(*inputs, **options)
    for held in options.values():
        held[...] = 0
    assert_same(*(torch.autograd.grad(y.sum(), inputs, retain_graph=True) for y in (out, exact)))
    mask.fill_(True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        exact.sum().backward()


@pytest.mark.parametrize("wants_gradient", [False, True])
def test_states_that_are_refused(wants_gradient):
    inputs = [x.requires_grad_(wants_gradient) for x in grouped()]
    read_only = np.broadcast_to(new_state().numpy(), (2, 1, 15, 6))
    for state, error, words in (
        (new_state().requires_grad_(), ValueError, "state wants a gradient"),
        (new_state().double(), TypeError, "state is float64"),
        (new_state().half(), TypeError, "state is float16"),
        (new_state()[:1].expand(2, 1, 15, 6), (ValueError, RuntimeError), "overlaps|more than one"),
        (read_only, ValueError, "state is read-only"),
    ):
        with pytest.raises(error, match=words):
            taylor(*inputs, state=state)
        assert not state.any()


@pytest.mark.parametrize("call", [lambda x: taylor(x, x, x), lambda x: portile.k_cross_mm(x, x)])
def test_there_is_no_second_derivative(call):
    x = normal(6, 4).requires_grad_()
    (gradient,) = torch.autograd.grad(call(x).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        gradient.sum().backward()


class Halves(torch.nn.Module):
    def forward(self, state, q, k, v):
        return in_halves(state, q, k, v, device="cpu")


def example():
    return new_state(), *(x.cos() for x in grouped())


FORMS = {
    "aot_eager": lambda: torch.compile(Halves(), fullgraph=True, backend="aot_eager"),
    "inductor": lambda: torch.compile(Halves(), fullgraph=True),
    "export": lambda: torch.export.export(Halves(), example()).module(),
    "make_fx": lambda: make_fx(Halves())(*example()),
    "jit": lambda: torch.jit.trace(Halves(), example(), check_trace=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_graph_updates_its_state_and_trains(form):
    graph, state = FORMS[form](), new_state()
    assert_same_gradients(partial(graph, state), exact_halves, *grouped())
    assert_same(state, final_state(*grouped()))
    assert not state.requires_grad


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_state_that_is_not_pytorchs_is_never_frozen_into_a_graph():
    for state in new_state().numpy(), portile.taylor_state((2, 1), 4, 5, "cpu"):
        call = partial(Halves(), state)
        with pytest.raises(portile.Error, match="is being traced"):
            make_fx(call)(*grouped())
        with pytest.raises(TypeError, match="state must be a PyTorch tensor"):
            torch.vmap(call)(*(x[None] for x in grouped()))
        assert_same_gradients(torch.compile(call, backend="aot_eager"), exact_halves, *grouped())
        assert_same(torch.from_numpy(np.asarray(state)), final_state(*grouped()))


def test_vmap_updates_each_samples_state():
    q, k, v = grouped()
    states = new_state()[:, 0]
    out = torch.vmap(Halves())(states, q, k[:, 0], v[:, 0])
    assert_close(out, exact_halves(q.double(), k.double(), v.double()))
    assert_close(states, final_state(q, k, v)[:, 0].double())
    with pytest.raises(RuntimeError, match="vmap: inplace"):
        torch.vmap(partial(Halves(), states[0]))(q, k[:, 0], v[:, 0])


@pytest.mark.parametrize("place", [torch.clone, partial(portile.to_device, device="cpu")])
def test_autocast_leaves_the_state_in_float32(place):
    inputs, state = leaves(grouped()), place(new_state())
    narrow = leaves(x.bfloat16() for x in inputs)
    with torch.autocast("cpu", torch.bfloat16):
        out = Halves()(state, *inputs)
    exact = Halves()(exact_state := new_state(), *narrow)
    assert_same((out, torch.from_numpy(np.asarray(state))), (exact, exact_state))
    exact_gradients = [x.float() for x in torch.autograd.grad(exact.sum(), narrow)]
    assert_same(torch.autograd.grad(out.sum(), inputs), exact_gradients)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_never_updates_a_state_twice(use_reentrant):
    checkpointed = partial(checkpoint, use_reentrant=use_reentrant)
    for state in new_state(), portile.taylor_state((2, 1), 4, 5, "cpu"):
        attend = partial(taylor, state=state)
        for out in (
            checkpointed(attend, *leaves(grouped())),
            checkpointed(lambda w, f=attend: w * f(*grouped()), normal(5).requires_grad_()),
        ):
            with pytest.raises(ValueError, match=r"checkpoint.*state\.clone\(\)"):
                out.sum().backward()

    def call(q, k, v):
        return taylor(q, k, v, state=earlier.clone())

    earlier, inputs = final_state(*grouped()), leaves(grouped())
    checkpointed(call, *inputs).sum().backward()
    assert_same([x.grad for x in inputs], torch.autograd.grad(call(*inputs).sum(), inputs))


def test_the_recall_example():
    one_thread = {"PORTILE_DEVICE": "cpu", "OMP_NUM_THREADS": "1"}
    assert "matches the whole" in run_python(ROOT / "docs/examples/recall.py", **one_thread)
