"""A loop that runs far ahead of its device holds little memory and little unfinished work."""

import signal
import subprocess
import sys
import textwrap

from support import run_code

START = """
        import contextlib, pathlib, numpy as np, portile
        x = portile.to_device(np.full((512, 512), 3, np.float32))
        w = portile.to_device(np.eye(512, dtype=np.float32))
        y = portile.matmul(x, w)
        y.wait()
"""


def test_dropped_results_are_not_held(opencl):
    code = f"""{START}
        def peak():
            return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        with contextlib.suppress(OSError):  # the peak of compiling would hide ours
            pathlib.Path("/proc/self/clear_refs").write_text("5")
        before = peak()
        for _ in range(1000):
            x = portile.matmul(x, w)
        print((x.numpy() == 3).all(), peak() - before)
    """
    is_right, kibibytes = run_code(code, PORTILE_DEVICE=opencl).split()
    assert is_right == "True"
    assert int(kibibytes) < 16 * 1024  # each result has 1 MiB


def test_an_interrupt_ends_the_process(opencl, monkeypatch):
    # The two results take turns, so that a failure can't fill the machine's memory.
    code = f"""{START}
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        print("looping", flush=True)
        while True:
            x, y = portile.matmul(x, w, out=y), x
    """
    monkeypatch.setenv("PORTILE_DEVICE", opencl)
    command = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "looping\n"
            # Unchecked, the loop queues a minute's work for a CPU in its half second.
            assert child.wait(timeout=15) == -signal.SIGINT
        finally:
            child.kill()
