import numpy as np
import portile
import pytest
from portile.opencl import wrap_array, wrap_queue
from support import ROOT, assert_same, integers, run_python

cl = pytest.importorskip("pyopencl")
cl_array = pytest.importorskip("pyopencl.array")


@pytest.fixture(scope="module")
def place(opencl):
    """PyOpenCL's numbers for that device's platform, and for the device in it."""
    (wanted,) = (entry for entry in portile.devices() if entry.name == opencl)
    return next(
        (number, index)
        for number, platform in enumerate(cl.get_platforms())
        for index, device in enumerate(platform.get_devices())
        if device.name.strip() == wanted.description
    )


@pytest.fixture(scope="module")
def queue(place):
    return cl.CommandQueue(cl.Context([cl.get_platforms()[place[0]].get_devices()[place[1]]]))


def test_the_example(place):
    choice = ":".join(map(str, place))
    assert "matches NumPy" in run_python(ROOT / "docs/examples/decoding.py", PYOPENCL_CTX=choice)


def test_a_view_shares_the_arrays_memory(queue):
    host = integers(6, 8)
    array = cl_array.to_device(queue, host)
    view = wrap_array(array[1:5, ::-2].T)
    assert view.device == wrap_queue(queue)
    portile.add(view, np.float32(1), out=view)
    host[1:5, ::-2] += 1
    assert_same(array.get(), host)
    del array
    assert_same(view.numpy(), host[1:5, ::-2].T)
    assert wrap_array(cl_array.empty(queue, (0, 3), np.float16)).shape == (0, 3)


def test_a_queue_is_a_device_of_its_own(queue, opencl):
    own = portile.to_device(integers(3), wrap_queue(queue))
    with pytest.raises(ValueError, match=f"a is on queue:0x.* runs on {opencl}"):
        portile.add(own, own, device=opencl)
    assert_same(portile.to_device(own, opencl).numpy(), integers(3))


def test_refusals(queue):
    with pytest.raises(TypeError, match=r"pass a pyopencl\.CommandQueue"):
        wrap_queue(queue.int_ptr)
    with pytest.raises(TypeError, match=r"pass a pyopencl\.array\.Array"):
        wrap_array(integers(3))
    with pytest.raises(TypeError, match="array is int32"):
        wrap_array(cl_array.empty(queue, 3, np.int32))
    with pytest.raises(ValueError, match="with_queue"):
        wrap_array(cl_array.empty(queue.context, 3, np.float32))
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(ValueError, match="order"):
        wrap_queue(cl.CommandQueue(queue.context, properties=unordered))
