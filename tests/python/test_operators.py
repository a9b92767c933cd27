"""Under PyTorch's tracers, transforms, modes and autocast, a call gives its eager result."""

import gc
from functools import partial

import numpy as np
import portile
import pytest
from support import run_code

torch = pytest.importorskip("torch")
from dense_reference import normal  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.overrides import TorchFunctionMode  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Converting a tensor")

SHAPE = 2, 2, 16, 16
TRACED, LATER, FIXED = (normal(*SHAPE, seed=seed) for seed in (1, 2, 3))
ARRAY = FIXED.numpy()
add, matmul, softmax, taylor, k_cross_mm, attention, merge = (
    partial(getattr(portile, name), device="cpu")
    for name in "add matmul softmax taylor_attention k_cross_mm attention merge_attention".split()  # noqa: SIM905
)
mul, rms_norm, layer_norm, rotary, take = (
    partial(getattr(portile, name), device="cpu")
    for name in ("mul", "rms_norm", "layer_norm", "rotary", "take")
)
LAYOUT = [[1, 0], [1, 1]]
sdd = portile.blocksparse.matmul(LAYOUT, 8, "sdd", "cpu", trans_b=True)
dsd = portile.blocksparse.matmul([LAYOUT, [[0, 1], [0, 0]]], 8, "dsd", "cpu", trans_c=True)
dds = portile.blocksparse.matmul(LAYOUT, 8, "dds", "cpu", trans_a=True)
sparse_softmax = portile.blocksparse.softmax(LAYOUT, 8, "cpu")
sparse_attention = portile.blocksparse.attention(LAYOUT, 8, "cpu")


def blocks(z, count):
    return z.reshape(2, 8, 8, 8)[:, :count]


def joined(*parts):
    return torch.cat([part.flatten().float() for part in parts])


def attention_backward(z):
    results = sparse_attention(z, z, FIXED, return_lse=True)
    return joined(*sparse_attention.backward(z, z, FIXED, *results, z, needs=(0, 1, 1))[1:])


def with_state(z):
    state, x = z.new_zeros(2, 10, 4), z[..., :3]
    first = taylor(x, x[0], x[1], state=state, causal=True)
    return joined(first, taylor(x[0], x[1], x[0], state=state), state / 32)


def taylor_backward(z):
    options = {"key_mask": z[:, 0, :1] > 0, "causal": True, "device": "cpu"}
    return joined(*portile.taylor_attention_backward(z[0], z, FIXED[0, 0], z, **options))


def written(call, z):
    """Into a view, of which the caller keeps the base."""
    base = torch.cat([z, -z], -1)
    call(z, base[..., ::2])
    return base


WITH_GRADIENTS = {
    "add": lambda z: add(z, z[0, 0, 0]),
    "beside an array": lambda z: add(ARRAY, z),
    "matmul": lambda z: matmul(z, z[0, 0, :, :5], alpha=0.5),
    "matmul of vectors": lambda z: matmul(z[0, 0, 0], matmul(FIXED, z[0, 0, 1]).mT),
    "epilogue": lambda z: matmul(z, z[0, 0], alpha=0.25, bias=z[0, 0, 0], activation="silu"),
    "mul": lambda z: mul(z, z[0, 0, 0]),
    "numbers": lambda z: mul(0.5, add(z, 3)),
    "norms": lambda z: layer_norm(rms_norm(z, z[0, 0, 0]), z[0, 0, 1], z[0, 0, 2], eps=0.1),
    "rotary": lambda z: rotary(z, FIXED[0, 0, :, :6], ARRAY[0, 0, 0, :6], interleaved=True),
    "take": lambda z: take(z[0, 0], [[3, 1], [3, 15]]),
    "softmax": lambda z: softmax(z, rel_logits=z[0, 0, 0], is_causal=True, query_offset=2),
    "softmax of a vector": lambda z: softmax(z[0, 0, 0], scale=2),
    "softmax's scale": lambda z: softmax(z, scale=z[0, 0, 0, 0]),
    "sdd": lambda z: sdd(z, z[:1, :1]),
    "dsd": lambda z: dsd(blocks(z, 4), z[..., :3]),
    "dds": lambda z: dds(z[..., :3], blocks(z, 6)),
    "sparse softmax": lambda z: sparse_softmax(blocks(z, 6), rel_logits=z, is_causal=True),
    "attention": lambda z: attention(z, z[:, :1], FIXED[:, :1, :, :8], mask=z[0, 0] > 0, scale=0.1),
    "sinks and lse": lambda z: joined(
        *attention(z, z[:1], z[:1], sinks=z[0, 0, 0, :2], key_lengths=[9, 16], return_lse=True)
    ),
    "packed": lambda z: attention(*[z[:1]] * 3, query_starts=[0, 5, 16], key_starts=[0, 9, 16]),
    "sparse attention": lambda z: sparse_attention(z, FIXED, z, window=(9, None), softcap=3),
    "merge_attention": lambda z: joined(*merge(z, z[..., 0], FIXED[0], z[0, ..., 1])),
    "taylor_attention": lambda z: taylor(z, z[0], z[..., :3], causal=True),
    "key_mask": lambda z: taylor(z[0], FIXED[:, :1], z[0, 0], key_mask=z[0, 0, 0] > 0),
    "state": with_state,
    "k_cross_mm": lambda z: k_cross_mm(z[..., :4], z[0]),
}
OTHERS = {
    "Taylor's backward": taylor_backward,
    "k_cross_mm's backward": lambda z: joined(
        *portile.k_cross_mm_backward(z[0, 0, :, :4], z[0], z[..., :6, :], device="cpu")
    ),
    "paged": lambda z: attention(z[:1], z, z, page_table=[[1], [0], [1]], key_lengths=[3, 4, 5]),
    "tensor as a table": lambda z: attention(*[ARRAY] * 3, key_lengths=z[:, 0, 0].gt(0).sum(-1)),
    "tensor as indices": lambda z: take(FIXED[0], z[..., 0].gt(0).long()),
    "softmax_backward": lambda z: joined(*portile.softmax_backward(z, FIXED, rel_logits=z[0])),
    "product's backward": lambda z: joined(*dds.backward(z, blocks(z, 6)[:1], z)),
    "attention's backward": attention_backward,
    "add in place": partial(written, lambda z, out: add(out, z[0], out=out)),
    "beta": partial(written, lambda z, out: matmul(z, z, beta=2, out=out)),
    "d_a": partial(
        written, lambda z, out: sdd.backward(z, z, blocks(z, 6), d_a=out, beta=1, needs=(0, 0))
    ),
    "attention's out": partial(written, lambda z, out: attention(*[z[:1]] * 3, mask=z, out=out)),
    "out of another type": lambda z: softmax(z, out=torch.empty_like(z, dtype=torch.float16)),
}
CALLS = WITH_GRADIENTS | OTHERS


class Module(torch.nn.Module):
    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def forward(self, z):
        return [call(z) for call in self.calls.values()]


def loss_of(result):
    return result.sin().sum()


def gradient_of(call, z):
    z = z.clone().requires_grad_()
    return torch.autograd.grad(loss_of(call(z)), z)[0]


def assert_same(got, exact):
    assert_close(got, exact, rtol=0, atol=0)


class Recorder:
    def __init__(self):
        super().__init__()
        self.calls = []

    def record(self, function, types, args=(), kwargs=None):
        if str(function).startswith("portile."):
            self.calls.append((function, args))
        return function(*args, **kwargs or {})


class DispatchRecorder(Recorder, TorchDispatchMode):
    __torch_dispatch__ = Recorder.record


class FunctionRecorder(Recorder, TorchFunctionMode):
    __torch_function__ = Recorder.record


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("kind", [DispatchRecorder, FunctionRecorder])
def test_a_mode_sees_the_operator(kind, name):
    with kind() as mode:
        result = CALLS[name](TRACED)
    assert mode.calls
    assert_same(result, CALLS[name](TRACED))


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(name):
    with FunctionRecorder() as mode:
        CALLS[name](TRACED.clone().requires_grad_(name in WITH_GRADIENTS))
    operator, arguments = mode.calls[-1]
    leaves = [
        x.detach().clone().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x
        for x in arguments
    ]
    assert set(torch.library.opcheck(operator, leaves).values()) == {"SUCCESS"}


def test_copy():
    import portile.pytorch  # noqa: F401

    def call(z):
        return torch.ops.portile.copy(z.mT, "cpu", torch.float16)

    assert_same(torch.vmap(call)(TRACED), TRACED.mT.half())
    assert_same(gradient_of(call, TRACED), gradient_of(torch.Tensor.half, TRACED))
    arguments = TRACED.mT.clone().requires_grad_(), "cpu", torch.float16
    torch.library.opcheck(torch.ops.portile.copy.default, arguments)


@pytest.mark.parametrize("options", [{}, {"pre_dispatch": True}], ids=str)
def test_make_fx(options):
    module = Module(CALLS)
    assert_same(make_fx(module, **options)(TRACED)(LATER), module(LATER))


@pytest.mark.parametrize("name", WITH_GRADIENTS)
def test_make_fx_of_a_gradient(name):
    graph = make_fx(partial(gradient_of, CALLS[name]))(TRACED)
    assert_same(graph(LATER), gradient_of(CALLS[name], LATER))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_jit_trace():
    module = Module({name: call for name, call in CALLS.items() if "array" not in name})
    assert_same(torch.jit.trace(module, TRACED, check_trace=False)(LATER), module(LATER))


def test_an_exported_program_runs_in_another_process(tmp_path):
    module = Module(CALLS)
    torch.export.save(torch.export.export(module, (TRACED,)), tmp_path / "program.pt2")
    torch.save((LATER, module(LATER)), tmp_path / "values.pt")
    output = run_code(f"""
        import portile.pytorch, torch
        z, exact = torch.load("{tmp_path}/values.pt")
        got = torch.export.load("{tmp_path}/program.pt2").module()(z)
        print(sum(map(torch.equal, got, exact)))
    """)
    assert int(output) == len(CALLS)


def test_a_program_outlives_its_layout_and_names_a_missing_device():
    op = portile.blocksparse.attention([[0, 1], [1, 0]], 8, "cpu")
    exact, graph = op(LATER, LATER, LATER), make_fx(partial(lambda f, z: f(z, z, z), op))(TRACED)
    del op
    gc.collect()
    assert_same(graph(LATER), exact)
    graph = make_fx(lambda z: portile.add(z, z, device="queue:0x10"), tracing_mode="fake")(TRACED)
    with pytest.raises(portile.Error, match="queue:0x10"):
        graph(LATER)


def test_compile_every_call():
    module = Module(OTHERS)
    assert_same(torch.compile(module, fullgraph=True, backend="aot_eager")(LATER), module(LATER))

    def trained(z):
        return joined(*[call(z) for call in WITH_GRADIENTS.values()])

    compiled = torch.compile(trained, fullgraph=True, backend="aot_eager")
    assert_close(gradient_of(compiled, LATER), gradient_of(trained, LATER), rtol=1e-5, atol=1e-4)


def layer(x):
    tokens = x.shape[2]
    keys = matmul(x, FIXED[0, 0], alpha=0.25)
    options = {"is_causal": True, "query_offset": tokens - 3, "window": (tokens // 2, None)}
    return attention(x[:, :, -3:], keys, x, key_lengths=[tokens - 1, tokens, 2], **options)


def test_one_graph_serves_every_length():
    from torch._dynamo.testing import CompileCounterWithBackend

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=counter)
    for tokens in 9, 14, 40:
        x = normal(3, 2, tokens, 16)
        assert_close(gradient_of(compiled, x), gradient_of(layer, x))
    assert counter.frame_count == 1


def test_an_export_serves_every_length():
    lengths = [{2: torch.export.Dim("tokens", min=5)}]
    program = torch.export.export(
        Module({"": layer}), (normal(3, 2, 9, 16),), dynamic_shapes=lengths
    )
    x = normal(3, 2, 31, 16)
    assert_same(program.module()(x), [layer(x)])


def test_meta_tensors_do_not_mix_with_real_ones():
    with torch.device("meta"):
        assert add(torch.ones(3), torch.ones(2, 1)).shape == (2, 3)
        with pytest.raises(TypeError, match="a is on 'cpu'"):
            add(TRACED, torch.ones(16))


def test_inductor_meets_the_first_call_of_a_process():
    output = run_code(
        """
        import sys, portile
        assert "torch" not in sys.modules
        import torch

        def call(x, out):
            portile.matmul(x.detach(), x.detach(), beta=1, out=out)
            return portile.attention(x, x.mT.detach(), x, is_causal=True)

        def results(call):
            x = torch.linspace(-1, 1, 64).view(1, 1, 8, 8).requires_grad_()
            out = torch.ones_like(x)
            y = call(x, out)
            return y, out, *torch.autograd.grad(y, x, x)

        torch.testing.assert_close(results(torch.compile(call, fullgraph=True)), results(call))
        print("same")
    """,
        PORTILE_DEVICE="cpu",
    )
    assert output == "same\n"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_compile_breaks_its_graph_where_no_operator_serves():
    kept = portile.to_device(FIXED, "cpu")

    def call(z):
        return matmul(add(2 * z, kept).torch(), z, alpha=z.max()) + 1

    compiled = torch.compile(call, backend="eager")
    for z in TRACED, LATER:
        assert_same(compiled(z), call(z))


SAMPLES = torch.stack([TRACED, LATER, FIXED])


@pytest.mark.parametrize("name", CALLS)
def test_vmap(name):
    exact = torch.stack([CALLS[name](z) for z in SAMPLES])
    assert_close(torch.vmap(CALLS[name], in_dims=2)(SAMPLES.movedim(0, 2)), exact)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "matmul",
        "epilogue",
        "rotary",
        "softmax",
        "dsd",
        "attention",
        "k_cross_mm",
        "key_mask",
    ],
)
def test_vmap_makes_one_call(name):
    with DispatchRecorder() as mode:
        torch.vmap(CALLS[name])(SAMPLES)
    assert len(mode.calls) == 1


@pytest.mark.parametrize("name", WITH_GRADIENTS)
def test_grad_alone_and_with_vmap(name):
    call = CALLS[name]
    grad = torch.func.grad(lambda z: loss_of(call(z)))
    exact = torch.stack([gradient_of(call, z) for z in SAMPLES])
    assert_same(grad(TRACED), exact[0])
    near = partial(assert_close, rtol=1e-4, atol=1e-4)
    near(torch.vmap(grad)(SAMPLES), exact)
    near(torch.func.grad(lambda z: loss_of(torch.vmap(call)(z)))(SAMPLES), exact)


@pytest.mark.parametrize(
    "name", ["Taylor's backward", "k_cross_mm's backward", "paged", "beta", "d_a"]
)
def test_a_missing_gradient_is_an_error_in_every_form(name):
    call, z = CALLS[name], TRACED.clone().requires_grad_()
    for attempt in (
        lambda: call(z),
        lambda: torch.func.grad(lambda z: call(z).sum())(TRACED),
        lambda: torch.vmap(call)(z[None]).sum().backward(),
        lambda: make_fx(call)(TRACED)(z).sum().backward(),
    ):
        with pytest.raises((ValueError, NotImplementedError), match=r"gradient|derivative|forward"):
            attempt()


def test_forward_mode_is_an_error_in_every_form():
    graph = make_fx(CALLS["matmul"])(TRACED)
    with pytest.raises((ValueError, NotImplementedError), match="forward mode"):
        torch.func.jvp(CALLS["matmul"], (TRACED,), (LATER,))
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(ValueError, match="forward mode"):
        graph(forward.make_dual(TRACED, LATER))


def autocast():
    return torch.autocast("cpu", torch.bfloat16)


@pytest.mark.parametrize("name", ["matmul", "sdd", "sparse attention", "taylor_attention"])
def test_autocast_narrows_products(name):
    with autocast():
        got = CALLS[name](TRACED)
    assert got.dtype == torch.bfloat16
    exact = CALLS[name](TRACED)
    assert 0 < (got - exact).norm() < 0.02 * exact.norm()


def test_autocast_of_an_activation_and_a_parameter():
    x, weight = TRACED.bfloat16(), torch.nn.Parameter(FIXED[0, 0].clone())

    def call(weight):
        with autocast():
            return matmul(x, weight)

    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    exact = gradient_of(lambda w: matmul(x, w.bfloat16()), weight.detach())
    for form in call, compiled:
        assert_same(form(weight), matmul(x, weight.bfloat16()))
        assert_same(gradient_of(form, weight.detach()), exact)
    assert_same(torch.func.grad(lambda w: loss_of(call(w)))(weight.detach()), exact)


def test_what_autocast_leaves_alone():
    z = TRACED.clone().requires_grad_()
    loss = loss_of(CALLS["attention"](z))
    with autocast():
        loss.backward()
        got = softmax(TRACED), CALLS["beta"](TRACED), add(TRACED.bfloat16(), LATER)
        assert matmul(ARRAY, ARRAY).dtype == np.float32
    assert_same(got, (softmax(TRACED), CALLS["beta"](TRACED), TRACED.bfloat16() + LATER))
    assert_same(z.grad, gradient_of(CALLS["attention"], TRACED))


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpoints_and_modes_that_only_watch(use_reentrant):
    z = TRACED.clone().requires_grad_()
    with FlopCounterMode(display=False), torch.device("cpu"), torch.profiler.profile():
        loss_of(checkpoint(CALLS["attention"], z, use_reentrant=use_reentrant)).backward()
        assert_same(portile.to_device(TRACED, "cpu").torch(), TRACED)
    assert_same(z.grad, gradient_of(CALLS["attention"], TRACED))


@pytest.mark.parametrize("policy", ["MUST_SAVE", "PREFER_RECOMPUTE"])
def test_selective_checkpoints(policy):
    def contexts():
        chosen = getattr(torch.utils.checkpoint.CheckpointPolicy, policy)
        return torch.utils.checkpoint.create_selective_checkpoint_contexts(lambda *_, **__: chosen)

    def call(z):
        return checkpoint(CALLS["matmul"], z, use_reentrant=False, context_fn=contexts)

    assert_same(gradient_of(call, TRACED), gradient_of(CALLS["matmul"], TRACED))


def test_the_callers_own_operator_can_be_traced():
    @torch.library.custom_op("portile_tests::attend", mutates_args=())
    def attend(z: torch.Tensor) -> torch.Tensor:
        return taylor(z, z, portile.to_device(z, "cpu")).torch()

    def call(z):
        return attend(z)

    graphs = make_fx(call)(TRACED), make_fx(call, pre_dispatch=True)(TRACED)
    for graph in (*graphs, torch.jit.trace(call, TRACED)):
        assert_same(graph(LATER), taylor(LATER, LATER, LATER))


UNRECORDABLE = {
    "to_device": lambda z: portile.to_device(z, "cpu").torch(),
    "beside a Tensor": lambda z: add(z, portile.to_device(ARRAY, "cpu")).torch(),
    "array as out": lambda z: torch.from_numpy(add(z, z, out=ARRAY.copy())),
    "alpha": lambda z: matmul(z, z, alpha=z.sum()),
    "alpha of arrays": lambda z: torch.from_numpy(matmul(ARRAY, ARRAY, alpha=z.sum())),
    "query_offset": lambda z: softmax(z, query_offset=z.sum().long()),
    "is_causal": lambda z: softmax(z, is_causal=z.sum() > 0),
    "window": lambda z: attention(z, z, z, window=(z.max().long(), 0)),
    "list as a table": lambda z: attention(z, z, z, key_lengths=[z.max().long(), 1]),
    "layout": lambda z: portile.blocksparse.softmax(z[0, 0, :1, :1] < 9, 16, "cpu")(z),
}


@pytest.mark.parametrize("name", UNRECORDABLE)
def test_what_no_operator_serves_is_refused(name):
    call = UNRECORDABLE[name]
    for tracer in make_fx(call), make_fx(call, pre_dispatch=True), partial(torch.jit.trace, call):
        with pytest.raises(portile.Error, match="is being traced"):
            tracer(TRACED)
    with pytest.raises((TypeError, RuntimeError), match=r"torch\.func|vmap|storage"):
        torch.vmap(call)(SAMPLES)


def test_an_outer_transforms_gradient_is_not_lost():
    def outer(alpha):
        def inner(z):
            return z * matmul(ARRAY, ARRAY, alpha=alpha + 0).sum().item()

        return torch.func.grad(inner)(torch.ones(()))

    with pytest.raises(TypeError, match=r"alpha is inside a transform of torch\.func"):
        torch.func.grad(outer)(torch.ones(()))


def test_symbolic_tracing_is_refused():
    with pytest.raises(TypeError, match="a is being traced"):
        torch.fx.symbolic_trace(Module({"": lambda z: add(z, z)}))
