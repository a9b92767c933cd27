"""The package within a process: its start, threads, forks and memory."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import portile
from support import assert_same, integers, run_code


def test_numpy_alone_and_no_driver(tmp_path):
    output = run_code(
        """
        import sys
        import numpy as np, portile
        x = portile.to_device(np.ones(3, np.float32))
        print([entry.name for entry in portile.devices()], x.device, portile.matmul(x, x).numpy())
        print({"torch", "ml_dtypes"} & set(sys.modules))
        """,
        OCL_ICD_VENDORS=str(tmp_path),
        OCL_ICD_FILENAMES="",
        PORTILE_DEVICE="",
    )
    assert output == "['cpu'] cpu 3.0\nset()\n"


def test_the_default_device_and_an_exit_with_work_queued(device):
    code = """
        import numpy as np, portile
        x = portile.to_device(np.ones((4, 4), np.float32))
        print(portile.matmul(x, x).device)
    """
    assert run_code(code, PORTILE_DEVICE=device) == f"{device}\n"


def test_a_forked_child_keeps_cpu_and_is_told_of_opencl(opencl):
    code = f"""
        import os, numpy as np, portile
        a = np.ones((300, 300), np.float32)
        here, there = portile.to_device(a, "cpu"), portile.to_device(a, "{opencl}")
        portile.matmul(here, here)
        if os.fork() == 0:
            print(portile.matmul(here, a).numpy().min())
            try:
                there.numpy()
            except portile.Error:
                print("refused")
        else:
            print(os.wait()[1], there.numpy().max())
    """
    assert run_code(code) == "300.0\nrefused\n0 1.0\n"


def test_threads_share_a_device(device):
    operands = [integers(4, 4, seed=seed) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda a: portile.matmul(a, a, device=device), operands))
    for a, result in zip(operands, results, strict=True):
        assert_same(result, a @ a)


def test_the_gil_is_released():
    a, out = integers(200, 200), integers(200, 200)
    portile.matmul(a, a, out=out, device="cpu")
    may_start, has_run = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: may_start.wait() and has_run.set())
    other.start()
    interval = sys.getswitchinterval()
    # Now the other thread can run only if this one gives way by itself.
    sys.setswitchinterval(1000)
    try:
        may_start.set()
        for _ in range(10_000):
            portile.matmul(a, a, out=out, device="cpu")
            if ran_meanwhile := has_run.is_set():
                break
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert ran_meanwhile


def test_calls_keep_no_references(device):
    a = integers(4, 4)
    swapped, tensor = a.astype(">f4"), portile.to_device(a, device)
    watched = [a, swapped, tensor, tensor._handle, a.dtype, portile.Tensor]

    def counts_after_calls():
        for _ in range(20):
            portile.add(a, a, device=device)
            portile.add(a, tensor, out=swapped)
            portile.add(tensor.T, swapped).numpy()
            with suppress(ValueError):
                portile.matmul(tensor, swapped, out=a[:2])
        return [sys.getrefcount(value) for value in watched]

    assert counts_after_calls() == counts_after_calls()


def test_buffers_are_freed(device):
    code = f"""
        import pathlib, numpy as np, portile
        a = np.ones((1000, 1000), np.float32)[:, ::2]
        def peak_after(calls):
            for _ in range(calls):
                portile.add(portile.to_device(a, "{device}")[::-1], a).wait()
                portile.add(a, a, out=a, device="{device}")
            # getrusage() would start from the peak of the process that ran this one.
            return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        before = peak_after(5)
        print(peak_after(60) - before)
    """
    assert int(run_code(code)) < 60_000  # KiB; one lost buffer a call would be twice that
