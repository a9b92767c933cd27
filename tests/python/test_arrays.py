"""Host arrays of unusual kinds, and outputs that share memory with inputs."""

import tracemalloc

import numpy as np
import portile
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from support import DTYPES, assert_same, integers


def unaligned(array):
    records = np.zeros(array.shape, [("guard", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def shifted(array, shift):
    """A copy that starts so many bytes off its alignment."""
    memory = bytearray(shift) + array.tobytes()
    return np.frombuffer(memory, array.dtype, offset=shift).reshape(array.shape)


def swapped(array):
    return array.byteswap().view(array.dtype.newbyteorder())


class Producer:
    def __init__(self, array, memory_kind=1):
        self.array, self.memory_kind = array, memory_kind

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.memory_kind, 0


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class StubbornProducer(Producer):
    def __dlpack__(self, **options):
        return self.array.__dlpack__()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("disguise", [unaligned, swapped])
def test_arrays_that_need_a_copy(device, disguise, dtype):
    a = integers(3, 5, dtype=dtype)
    assert_same(portile.add(disguise(a), a, device=device), a + a, dtype)
    out = disguise(a)
    assert portile.add(out, a, out=out, device=device) is out
    assert out.tobytes() == disguise(a + a).tobytes()


def test_beta_reads_a_byte_swapped_out(device):
    a, out = integers(4, 4), swapped(integers(4, 4, seed=1))
    exact = a @ a + 2 * out
    portile.matmul(a, a, beta=2, out=out, device=device)
    assert_same(out.astype(np.float32), exact)


def test_zero_beta_ignores_nan(device):
    a, out = integers(4, 4), np.full((4, 4), np.nan, np.float32)
    assert_same(portile.matmul(a, a, out=out, device=device), a @ a)


def test_overlapping_windows_as_input(device):
    windows = sliding_window_view(integers(12), 4)
    assert_same(portile.add(windows, windows[::-1], device=device), windows + windows[::-1])


def test_a_broadcast_input_is_not_expanded(device):
    huge = np.broadcast_to(integers(8)[::2], (2**40, 4))
    assert portile.matmul(huge, integers(4, 0), device=device).shape == (2**40, 0)


def test_subclasses_and_numpy_scalars(tmp_path):
    mapped = np.memmap(tmp_path / "data", np.float32, "w+", shape=(3,))
    assert portile.add(integers(3), np.float32(2), out=mapped, device="cpu") is mapped
    assert_same(portile.add(mapped, mapped, device="cpu"), 2 * (integers(3) + 2))


@pytest.mark.parametrize("producer", [Producer, OldProducer])
@pytest.mark.parametrize("shift", [0, 1])
def test_dlpack(device, producer, shift):
    a = shifted(integers(4, 6), shift)[::-1, ::2]
    assert_same(portile.add(producer(a), producer(a), device=device), a + a)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")
@pytest.mark.parametrize("shift", [0, 1])
def test_dlpack_as_out(device, shift):
    a, base = integers(4, 3), shifted(np.zeros((4, 6), np.float32), shift)
    out = Producer(base[::-1, 1::2])
    assert portile.add(a, a, out=out, device=device) is out
    assert_same(base[::-1, 1::2], a + a)
    assert not base[:, ::2].any()


@pytest.mark.parametrize("producer", [OldProducer, StubbornProducer])
def test_dlpack_without_a_version_is_never_written(producer):
    a, base = integers(3), np.zeros(3, np.float32)
    with pytest.raises(ValueError, match=r"^out .* whether it is read-only"):
        portile.add(a, a, out=producer(base), device="cpu")
    with pytest.raises(ValueError, match=r"^d_a .* whether it is read-only"):
        portile.softmax_backward(a, a, d_a=producer(base), device="cpu")
    assert not base.any()


def test_dlpack_refusals():
    a, frozen = integers(3), integers(3)
    frozen.flags.writeable = False
    with pytest.raises(TypeError, match="copy it to the CPU"):
        portile.add(Producer(a, memory_kind=2), a)
    with pytest.raises(TypeError, match=r"b is int64.*astype"):
        portile.add(a, Producer(a.astype(np.int64)))
    with pytest.raises((ValueError, TypeError), match=r"read-?only|writeable"):
        portile.add(a, a, out=Producer(frozen))


@pytest.mark.parametrize("dtype", DTYPES)
def test_cpu_makes_no_copy(dtype):
    a = np.ones((1000, 1000), dtype)[::-1, ::2]
    out = np.empty((500, 1000), dtype).T
    tracemalloc.start()
    portile.add(a, a, out=out, device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes // 10


def test_add_in_place_and_between_interleaved_views(device):
    x = integers(4, 6)
    exact = 2 * x
    assert_same(portile.add(x, x[...], out=x, device=device), exact)
    exact[:, :3] = 2 * exact[:, 3:]
    portile.add(x[:, 3:], x[:, 3:], out=x[:, :3], device=device)
    assert_same(x, exact)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **where: portile.add(x[1:], x[1:], out=x[:-1], **where),
        lambda x, **where: portile.add(x, x.T, out=x, **where),
        lambda x, **where: portile.add(x, x[0], out=x, **where),
        lambda x, **where: portile.add(Producer(x[::-1]), x, out=x, **where),
        lambda x, **where: portile.matmul(x, x.copy(), out=x, **where),
        lambda x, **where: portile.k_cross_mm(x.copy(), x, out=x, **where),
        lambda x, **where: portile.add(
            x.copy(), x.copy(), out=as_strided(x, strides=(4, 4)), **where
        ),
        lambda x, **where: portile.add(x, x, out=as_strided(swapped(x), strides=(0, 4)), **where),
    ],
)
def test_overlap_is_refused_on_every_device(device, call):
    x = integers(3, 3)
    with pytest.raises(ValueError, match=r"^out .*overlaps"):
        call(x, device=device)
    assert_same(x, integers(3, 3))
