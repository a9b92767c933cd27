import numpy as np
import portile
import pytest
from support import assert_same, integers, run_code

torch = pytest.importorskip("torch")


def tensor(*shape, dtype=torch.float32):
    return torch.from_numpy(integers(*shape)).to(dtype)


def assert_equal(got, exact):
    assert type(got) is torch.Tensor
    torch.testing.assert_close(got, exact, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_come_back_as_tensors(device, dtype):
    a, b = tensor(5, 8, dtype=dtype)[1:, ::2].T, tensor(4, dtype=dtype).expand(4, 4)
    assert_equal(portile.add(a, b, device=device), a + b)
    assert_equal(portile.add(a[:0], b[0], device=device), a[:0])
    assert_equal(portile.to_device(a, device).torch(), a)
    product = portile.matmul(a, b, out_dtype=torch.float32, device=torch.device("cpu"))
    assert_equal(product, a.float() @ b.float())


def test_mixing_with_numpy_and_portile(device):
    a = tensor(3)
    assert_equal(portile.add(a.numpy(), a, device=device), a + a)
    assert_same(portile.add(a, portile.to_device(a, device)).numpy(), a.numpy() * 2)


def test_a_tensor_beside_portiles():
    a = torch.arange(4.0)
    ours = portile.to_device(a, "cpu")
    assert a[3] in ours
    with pytest.raises(TypeError, match="can't be compared"):
        _ = a == ours
    with pytest.raises(TypeError, match="index is an integer"):
        ours[torch.tensor(True)]


def test_cpu_sees_the_tensors_own_memory():
    a = tensor(8, dtype=torch.bfloat16)
    with pytest.raises(ValueError, match="overlaps"):
        portile.add(a[1:], a[1:], out=a[:-1], device="cpu")


def unaligned(values):
    memory = bytearray(1 + values.numel() * values.element_size())
    return torch.frombuffer(memory, dtype=values.dtype, offset=1).view(values.shape).copy_(values)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_unaligned_tensors(device, dtype):
    exact = tensor(4, 6, dtype=dtype)
    a = unaligned(exact)
    assert_equal(portile.add(a.T, a[:, 0].expand(6, 4), device=device), exact.T + exact[:, 0])
    assert_equal(portile.add(a[:0], a[0, 0], device=device), exact[:0])
    assert_equal(portile.to_device(a[1, 1], device).torch(), exact[1, 1])
    out, version = a[:, ::2], a._version
    assert portile.add(out, exact[:, 1::2], out=out, device=device) is out
    exact[:, ::2] += exact[:, 1::2]
    assert_equal(a, exact)
    assert a._version > version
    with pytest.raises(ValueError, match="overlaps itself"):
        portile.add(exact, exact, out=a[0].expand(4, 6), device=device)


def test_unaligned_weights_get_their_gradient():
    a, weight = tensor(2, 3), unaligned(tensor(3, 3)).requires_grad_()
    portile.matmul(a, weight, device="cpu").sum().backward()
    assert_equal(weight.grad, a.T @ torch.ones(2, 3))


def test_a_lazily_negated_view(device):
    negated = torch.complex(tensor(4), torch.arange(4.0)).conj().imag
    assert negated.is_neg()
    assert_equal(portile.add(negated, negated, device=device), -2 * torch.arange(4.0))
    assert_equal(portile.to_device(negated, device).torch(), -torch.arange(4.0))
    with pytest.raises(ValueError, match="negated"):
        portile.add(tensor(4), tensor(4), out=negated, device=device)


def test_autograd_notices_a_written_out(device):
    weight, saved = tensor(3).requires_grad_(), tensor(3)
    loss = (weight * saved).sum()
    assert portile.add(saved, saved, out=saved, device=device) is saved
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_forward_gradient_is_refused():
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(tensor(3), tensor(3))
        with pytest.raises(ValueError, match="wants a gradient"):
            portile.add(dual, dual)


def test_a_tensor_as_scale():
    a = tensor(3, 3)
    assert_equal(portile.matmul(a, a, alpha=torch.tensor([2.0]), device="cpu"), 2 * a @ a)
    with pytest.raises(ValueError, match="alpha wants a gradient"):
        portile.matmul(a, a, alpha=torch.ones(1, requires_grad=True))


def test_inference_mode_and_another_default_device():
    with torch.inference_mode():
        a = tensor(3)
        portile.add(a, a, out=a, device="cpu")
    with torch.device("meta"):
        result = portile.add(a, a, device="cpu")
    assert_equal(result, 4 * tensor(3))


def test_tritons_block_sparse_call():
    a, b = tensor(1, 1, 32, 5), tensor(1, 1, 5, 16)
    product = portile.blocksparse.matmul(torch.tensor([[[0], [1]]]), 16, "sdd", device=a.device)
    assert_equal(product(a, b), (a @ b)[:, :, 16:])


@pytest.mark.parametrize(
    ("operand", "sentence"),
    [
        (torch.ones(3, dtype=torch.float64), r"float64.*\.float\(\)"),
        (torch.ones(3, dtype=torch.int64), r"int64.*\.float\(\)"),
        (torch.ones(3, dtype=torch.float16), "convert one"),
        (torch.ones(3, device="meta"), r"a\.cpu\(\)"),
        (torch.ones(3).to_sparse(), "to_dense"),
    ],
)
def test_refused_tensors(operand, sentence):
    with pytest.raises(TypeError, match=sentence):
        portile.add(operand, np.ones(3, np.float32))


def test_a_cuda_device_is_refused():
    with pytest.raises(ValueError, match="opencl:0"):
        portile.add(tensor(3), tensor(3), device=torch.device("cuda"))


def test_bfloat16_without_ml_dtypes():
    output = run_code("""
        import sys
        sys.modules["ml_dtypes"] = None
        import numpy, pickle, portile, torch
        x = portile.to_device(torch.ones(2, dtype=torch.bfloat16), "cpu")
        x = pickle.loads(pickle.dumps(x))
        print(x.dtype, portile.add(x, x).torch().tolist(), numpy.array_equal(x, [1, 1]))
        try:
            x.numpy()
        except TypeError as error:
            print(error)
    """)
    assert output.startswith("bfloat16 [2.0, 2.0] True")
    assert "install ml_dtypes" in output


class Doubled(torch.Tensor):
    """Stands for twice what its memory holds."""

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError(function)


def freed_view():
    view = torch.ones(6)[3:]
    view.untyped_storage().resize_(0)
    return view


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "sentence"),
    [
        (freed_view, "not be in its own memory"),
        (lambda: torch.nested.nested_tensor([torch.ones(3)]), "unbind"),
        (lambda: torch.ones(3, 3).to_sparse_csr(), "to_dense"),
    ],
)
def test_tensors_whose_values_are_not_in_their_memory(make, sentence):
    plain = torch.ones(3)
    for call in (
        lambda odd: portile.add(odd, plain, device="cpu"),
        lambda odd: portile.add(plain, plain, out=odd, device="cpu"),
        lambda odd: portile.to_device(odd, "cpu"),
    ):
        with pytest.raises(TypeError, match=sentence):
            call(make())


def test_a_subclass_decides_what_its_memory_means():
    odd = torch.Tensor._make_subclass(Doubled, torch.ones(3))
    with pytest.raises(NotImplementedError, match=r"portile\.add"):
        portile.add(odd, tensor(3), device="cpu")
    with pytest.raises(TypeError, match="x is a Doubled"):
        portile.to_device(odd, "cpu")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int32, torch.bool])
def test_dlpack_gives_pytorch_the_tensors_memory(dtype):
    exact = tensor(3, 4, dtype=dtype)
    ours = portile.to_device(exact, "cpu")
    shared = torch.from_dlpack(ours.T[1:])
    assert_equal(shared, exact.T[1:])
    shared[0] = exact[:, 1] = 1
    assert_equal(ours.torch(), exact)


def test_a_subclass_is_no_option():
    with pytest.raises(TypeError, match="alpha is a Doubled"):
        portile.matmul(tensor(3), tensor(3), alpha=torch.Tensor._make_subclass(Doubled, tensor(1)))


@pytest.mark.parametrize("kept_bytes", [4, 4 * 59])
def test_a_tensor_whose_storage_was_shrunk_is_refused(kept_bytes):
    whole, fine = torch.ones(6, 10), torch.ones(10, 3)
    shrunk, first = whole[3:].T, whole[0, :1]
    whole.untyped_storage().resize_(kept_bytes)
    with pytest.raises(TypeError, match=r"^a .* not be in its own memory"):
        portile.add(shrunk, fine, device="cpu")
    with pytest.raises(TypeError, match=r"^out .* not be in its own memory"):
        portile.add(fine, fine, out=shrunk, device="cpu")
    assert_equal(portile.add(first, first, device="cpu"), torch.tensor([2.0]))


def test_a_zero_tensor():
    a, zeros = tensor(3, 3).requires_grad_(), torch._efficientzerotensor(6, 3)[3:]
    assert_equal(portile.add(a.detach(), zeros, device="cpu"), a.detach())
    portile.matmul(a, a, device="cpu").sgn().sum().backward()
    assert_equal(a.grad, torch.zeros(3, 3))
    with pytest.raises(TypeError, match=r"^out .* not be in its own memory"):
        portile.add(zeros, zeros, out=zeros, device="cpu")
