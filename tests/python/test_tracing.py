"""Under PyTorch's tracers, transforms and modes, a call is right or is refused."""

import io
from functools import partial

import portile
import pytest
from support import integers

torch = pytest.importorskip("torch")
from torch._subclasses.fake_tensor import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.overrides import TorchFunctionMode  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Converting a tensor")

ARRAY = integers(1, 1, 16, 16)
TRACED, LATER = (torch.from_numpy(integers(1, 1, 16, 16, seed=seed)) for seed in (1, 2))
add, matmul, softmax, taylor_attention, k_cross_mm = (
    partial(getattr(portile, name), device="cpu")
    for name in ("add", "matmul", "softmax", "taylor_attention", "k_cross_mm")
)
sparse_matmul = portile.blocksparse.matmul([[1]], 16, "dsd", "cpu")
sparse_softmax = portile.blocksparse.softmax([[1]], 16, "cpu")
attention = partial(portile.attention, device="cpu")


def with_lengths(lengths):
    return torch.from_numpy(attention(ARRAY, ARRAY, ARRAY, key_lengths=lengths))


WITH_AUTOGRAD = {
    "add": lambda z: add(z, z),
    "matmul": lambda z: matmul(z, z),
    "softmax": lambda z: softmax(z, rel_logits=z, scale=z[0, 0, 0, 0], is_causal=True),
    "sparse matmul": lambda z: sparse_matmul(z, z),
    "sparse softmax": lambda z: sparse_softmax(z),
}
OTHERS = {
    "taylor_attention": lambda z: taylor_attention(z, z, z),
    "k_cross_mm": lambda z: k_cross_mm(z, z),
    "attention": lambda z: attention(z, z, z),
    "merge_attention": lambda z: portile.merge_attention(z, z[..., 0], z, z[..., 1], device="cpu")[
        0
    ],
    "mask": lambda z: torch.from_numpy(attention(*[ARRAY] * 3, mask=z > 0)),
    "int32 table": lambda z: with_lengths(z[0, 0, 0, :1].abs().int()),
    "int64 table": lambda z: with_lengths(z[0, 0, 0, :1].abs().long()),
    "list as a table": lambda z: with_lengths([z[0, 0, 0, 0].abs().long()]),
    "window": lambda z: torch.from_numpy(attention(*[ARRAY] * 3, window=(z.max().long(), 0))),
    "softmax_backward": lambda z: portile.softmax_backward(z, z, device="cpu"),
    "out": lambda z: add(ARRAY, ARRAY, out=torch.empty_like(z)),
    "beside an array": lambda z: add(z, ARRAY),
    "to_device": lambda z: portile.to_device(z, "cpu").torch(),
    "from the device": lambda z: portile.to_device(ARRAY, "cpu").torch() + z,
    "alpha": lambda z: torch.from_numpy(matmul(ARRAY, ARRAY, alpha=z.sum())),
    "query_offset": lambda z: torch.from_numpy(softmax(ARRAY, query_offset=z.sum().long())),
    "is_causal": lambda z: softmax(z, is_causal=z.sum() > 0),
    "causal": lambda z: torch.from_numpy(taylor_attention(*[ARRAY] * 3, causal=z.sum() > 0)),
    "layout": lambda z: portile.blocksparse.softmax(z[0, 0, :1, :1] < 9, 16, "cpu")(z),
}
CALLS = WITH_AUTOGRAD | OTHERS


class Module(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, z):
        return self.call(z)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "options",
    [{}, {"pre_dispatch": True}, {"tracing_mode": "fake"}, {"tracing_mode": "symbolic"}],
    ids=str,
)
def test_make_fx_is_refused(options, name):
    with pytest.raises(portile.Error, match="is being traced"):
        make_fx(CALLS[name], **options)(TRACED)


def test_make_fx_is_refused_with_gradients():
    z = TRACED.clone().requires_grad_()
    with pytest.raises(portile.Error, match="is being traced"):
        make_fx(CALLS["matmul"])(z)
    result = matmul(z, z)
    with pytest.raises(portile.Error, match="is being traced"):
        make_fx(lambda d_out: torch.autograd.grad(result, z, d_out))(LATER)


def test_export_is_refused():
    with pytest.raises((portile.Error, torch._dynamo.exc.Unsupported)):
        torch.export.export(Module(CALLS["matmul"]), (TRACED,))


@pytest.mark.filterwarnings("ignore:You are using the legacy")
def test_onnx_export_is_refused():
    legacy = {"dynamo": False} if torch.__version__ >= "2.5" else {}
    with pytest.raises(portile.Error, match="is being traced"):
        torch.onnx.export(Module(CALLS["matmul"]), (TRACED,), io.BytesIO(), **legacy)


@pytest.mark.parametrize("name", WITH_AUTOGRAD)
@pytest.mark.parametrize("wants_gradient", [False, True])
def test_a_jit_trace_replays(name, wants_gradient):
    traced = torch.jit.trace(CALLS[name], TRACED.clone().requires_grad_(wants_gradient))
    assert torch.equal(traced(LATER), CALLS[name](LATER))


@pytest.mark.parametrize("name", OTHERS)
def test_a_jit_trace_that_would_not_replay_is_refused(name):
    with pytest.raises(portile.Error, match=r"is being traced by torch\.jit\.trace"):
        torch.jit.trace(CALLS[name], TRACED, check_trace=False)


def test_a_jit_trace_in_inference_mode_is_refused():
    with torch.inference_mode(), pytest.raises(portile.Error, match="is being traced"):
        torch.jit.trace(CALLS["k_cross_mm"], TRACED, check_trace=False)


@pytest.mark.skipif(not hasattr(torch.library, "custom_op"), reason="needs PyTorch 2.4")
def test_the_callers_own_operator_can_be_traced():
    @torch.library.custom_op("portile_tests::attend", mutates_args=())
    def attend(z: torch.Tensor) -> torch.Tensor:
        return taylor_attention(z, z, z)

    def call(z):
        return attend(z)

    graphs = make_fx(call)(TRACED), make_fx(call, pre_dispatch=True)(TRACED)
    for graph in (*graphs, torch.jit.trace(call, TRACED)):
        assert torch.equal(graph(LATER), taylor_attention(LATER, LATER, LATER))


def gradient_of(call, z):
    z = z.clone().requires_grad_()
    return torch.autograd.grad(call(z), z, LATER)[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_compile_breaks_its_graph():
    def call(z):
        return matmul(2 * z, z) + 1

    compiled = torch.compile(call, backend="aot_eager")
    for z in (TRACED, LATER):
        assert torch.equal(compiled(z), 2 * z @ z + 1)
    assert torch.equal(gradient_of(compiled, LATER), gradient_of(lambda z: 2 * z @ z, LATER))


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpoints_and_modes_that_only_watch(use_reentrant):
    z = TRACED.clone().requires_grad_()
    with FlopCounterMode(display=False):
        checkpoint(CALLS["matmul"], z, use_reentrant=use_reentrant).backward(LATER)
    assert torch.equal(z.grad, gradient_of(lambda z: z @ z, TRACED))


class Recorder:
    def __init__(self):
        super().__init__()
        self.steps = []

    def record(self, function, types, args=(), kwargs=None):
        self.steps.append(partial(function, *args, **kwargs or {}))
        return self.steps[-1]()


class DispatchRecorder(Recorder, TorchDispatchMode):
    __torch_dispatch__ = Recorder.record


class FunctionRecorder(Recorder, TorchFunctionMode):
    __torch_function__ = Recorder.record


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("kind", [DispatchRecorder, FunctionRecorder])
def test_the_callers_own_mode_can_watch_but_not_replay(kind, name):
    with kind() as mode:
        result = CALLS[name](TRACED)
    assert torch.equal(result, CALLS[name](TRACED))
    with pytest.raises(portile.Error, match="lacks a call to Portile"):
        for step in mode.steps:
            step()


@pytest.mark.skipif(torch.__version__ < "2.4", reason="needs PyTorch 2.4")
@pytest.mark.parametrize("policy", ["MUST_SAVE", "PREFER_RECOMPUTE"])
def test_selective_checkpoints(policy):
    def contexts():
        chosen = getattr(torch.utils.checkpoint.CheckpointPolicy, policy)
        return torch.utils.checkpoint.create_selective_checkpoint_contexts(lambda *_, **__: chosen)

    def call(z):
        return checkpoint(lambda x: matmul(2 * x, x), z, use_reentrant=False, context_fn=contexts)

    assert torch.equal(gradient_of(call, TRACED), gradient_of(lambda z: 2 * z @ z, TRACED))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_profiler_and_a_default_device_change_nothing():
    compiled = torch.compile(lambda z: matmul(2 * z, z) + 1, backend="aot_eager")
    with torch.profiler.profile(), torch.device("cpu"):
        assert torch.equal(CALLS["matmul"](TRACED), TRACED @ TRACED)
        for z in (TRACED, LATER):
            assert torch.equal(compiled(z), 2 * z @ z + 1)


@pytest.mark.parametrize("name", ["matmul", "to_device", "alpha"])
@pytest.mark.parametrize("transform", [torch.func.vmap, torch.func.functionalize])
def test_transforms_are_refused(transform, name):
    with pytest.raises(TypeError, match=r"torch\.func"):
        transform(lambda z: CALLS[name](z[..., 1:, 1:]))(TRACED)


def test_an_outer_transforms_gradient_is_not_lost():
    def outer(alpha):
        def inner(z):
            return z * matmul(ARRAY, ARRAY, alpha=alpha + 0).sum().item()

        return torch.func.grad(inner)(torch.ones(()))

    with pytest.raises(TypeError, match=r"alpha is inside a transform of torch\.func"):
        torch.func.grad(outer)(torch.ones(()))


def test_symbolic_tracing_is_refused():
    with pytest.raises(TypeError, match="a is being traced"):
        torch.fx.symbolic_trace(Module(CALLS["matmul"]))


def test_fake_tensors_are_refused():
    with FakeTensorMode(), pytest.raises(TypeError, match="a is a FakeTensor"):
        add(torch.ones(8)[4:], torch.ones(4))
