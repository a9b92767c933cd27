import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
import portile
import pytest
from portile.opencl import get_array, get_queue, wrap_array, wrap_queue
from support import ROOT, assert_same, integers, run_code, run_python

cl = pytest.importorskip("pyopencl")
cl_array = pytest.importorskip("pyopencl.array")
COMPLETE = cl.command_execution_status.COMPLETE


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


@pytest.mark.parametrize("dtype", [np.int32, np.bool_])
def test_tables_and_masks_share_memory_too(queue, dtype):
    host = integers(5, 7, dtype=dtype)
    array = cl_array.to_device(queue, host)
    view = wrap_array(array[1:, 1::2])
    view[0] = view[3]
    host[1, 1::2] = host[4, 1::2]
    assert_same(array.get(), host, dtype)
    assert_same(view.numpy(), host[1:, 1::2], dtype)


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
    with pytest.raises(TypeError, match="array is int64"):
        wrap_array(cl_array.empty(queue, 3, np.int64))
    with pytest.raises(ValueError, match="with_queue"):
        wrap_array(cl_array.empty(queue.context, 3, np.float32))
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(ValueError, match="order"):
        wrap_queue(cl.CommandQueue(queue.context, properties=unordered))


@pytest.fixture(scope="module")
def other(queue):
    """A second queue. Both are wrapped now, as opening a device may wait for its queue."""
    made = cl.CommandQueue(queue.context)
    wrap_queue(queue), wrap_queue(made)
    return made


@contextmanager
def held(queue):
    """Holds up the queue's later work. If the host waits for it, this fails and doesn't hang."""
    gate = cl.UserEvent(queue.context)
    cl.enqueue_marker(queue, wait_for=[gate])
    watchdog = threading.Timer(60, gate.set_status, [COMPLETE])
    watchdog.start()
    try:
        yield
    finally:
        watchdog.cancel()
        assert gate.command_execution_status != COMPLETE, "the host was blocked"
        gate.set_status(COMPLETE)


def let_run(queue):
    """Gives work that wrongly ignores a held queue the time to finish. Returns whether it did."""
    marker = cl.enqueue_marker(queue)
    queue.flush()
    deadline = time.monotonic() + 0.3
    while marker.command_execution_status != COMPLETE and time.monotonic() < deadline:
        time.sleep(0.005)
    return marker.command_execution_status == COMPLETE


def overwrite(target, source):
    """Queues a copy as PyOpenCL's own operations do, with no kernel to build."""
    waits = target.events + source.events
    target.add_event(cl.enqueue_copy(target.queue, target.data, source.data, wait_for=waits))


def arrays(queue, *values):
    return [cl_array.to_device(queue, np.full(4, value, np.float32)) for value in values]


@pytest.mark.parametrize("is_wrapped_first", [False, True])
def test_an_arrays_events_are_awaited(queue, other, is_wrapped_first):
    x, threes = arrays(queue, 0, 3)
    early = wrap_array(x.with_queue(other))[::-1]
    with held(queue):
        overwrite(x, threes)
        tensor = early if is_wrapped_first else wrap_array(x.with_queue(other))
        result = portile.add(tensor, tensor)
        assert not let_run(other)
        assert wrap_array(x[:0]).shape == (0,)
    assert result.numpy().tolist() == [6] * 4


@pytest.mark.parametrize("read", [portile.Tensor.numpy, lambda x: portile.to_device(x, "cpu")])
def test_reading_awaits_the_events(queue, other, read):
    x, threes = arrays(queue, 0, 3)
    tensor = wrap_array(x.with_queue(other))
    with ThreadPoolExecutor(1) as pool, held(queue):
        overwrite(x, threes)
        reading = pool.submit(read, tensor)
        wait([reading], timeout=0.3)
    assert np.asarray(reading.result()).tolist() == [3] * 4


def test_pyopencl_awaits_what_portile_reads_and_writes(queue, other):
    x, out, seen, threes = arrays(other, 1, 0, 0, 3)
    tensor, target = (wrap_array(array.with_queue(queue)) for array in (x, out))
    third = cl.CommandQueue(queue.context)
    with held(queue):
        for _ in range(50):
            portile.add(tensor, tensor, out=target)
        assert max(len(x.events), len(out.events)) <= 2
        overwrite(seen, out)
        overwrite(x.with_queue(third), threes)
        assert not let_run(other)
        assert not let_run(third)
    assert (seen.get().tolist(), x.get().tolist()) == ([2] * 4, [3] * 4)


def test_two_queues_read_at_once_but_a_write_waits(queue, other):
    (x,) = arrays(queue, 1)
    here, there = wrap_array(x), wrap_array(x.with_queue(other))
    with held(queue):
        late = portile.add(here, here)
        assert portile.add(there, there).numpy().tolist() == [2] * 4
        portile.add(there, there, out=there)
        assert not let_run(other)
    assert (late.numpy().tolist(), x.get().tolist()) == ([2] * 4, [2] * 4)


def test_a_held_queue_stops_neither_a_forked_child_nor_the_exit(place):
    code = f"""
        import os, signal, numpy as np, portile, pyopencl as cl, pyopencl.array
        portile._devices.SECONDS_FOR_WRAPPED_QUEUES_AT_EXIT = 0.1
        device = cl.get_platforms()[{place[0]}].get_devices()[{place[1]}]
        queue = cl.CommandQueue(cl.Context([device]))
        x = portile.opencl.wrap_array(cl.array.empty(queue, 4, np.float32))
        gate = cl.UserEvent(queue.context)
        cl.enqueue_marker(queue, wait_for=[gate])
        portile.add(x, x, out=x)
        if os.fork() == 0:
            try:
                portile.add(x, x, out=x)
            except portile.Error as error:
                print("forked" in str(error), flush=True)
            os._exit(0)
        os.wait()
        signal.alarm(60)
    """
    assert run_code(code) == "True\n"


def test_a_tensors_memory_is_shared_and_then_never_reused(queue):
    device, host = wrap_queue(queue), integers(6, 8)
    tensor = portile.to_device(host, device)
    array, view = get_array(tensor), get_array(tensor[1:5, ::-2].T)
    assert array.queue == get_queue(device) == queue
    assert view.base_data == array.base_data
    portile.add(tensor, tensor, out=tensor)
    assert_same(wrap_array(view).numpy(), 2 * host[1:5, ::-2].T)
    array.set(-host)
    assert_same(tensor.numpy(), -host)
    del tensor
    others = [portile.to_device(host, device) for _ in range(4)]
    assert all(get_array(other).base_data != array.base_data for other in others)
    assert_same(array.get(), -host)


def test_the_array_of_a_wrapped_one_shares_its_events(queue):
    array = cl_array.to_device(queue, integers(4))
    assert get_array(wrap_array(array)).events is array.events


def test_portiles_own_queue_and_memory(opencl):
    code = """
        import numpy as np, portile
        x = portile.to_device(np.float32([1, 2]))
        array = portile.opencl.get_array(portile.add(x, x))
        print(array.get(), array.queue == portile.opencl.get_queue())
    """
    assert run_code(code, PORTILE_DEVICE=opencl) == "[2. 4.] True\n"


def test_only_opencl_has_queues_and_memory():
    for call in lambda: get_queue("cpu"), lambda: get_array(portile.zeros(1, "f32", "cpu")):
        with pytest.raises((ValueError, portile.Error), match="OpenCL"):
            call()
    with pytest.raises(TypeError, match=r"pass a portile\.Tensor"):
        get_array(integers(3))
