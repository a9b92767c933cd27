"""Once PyTorch is imported, "cpu" runs on its threads."""

import pytest
from support import run_code

torch = pytest.importorskip("torch", minversion="2.10")

START = """
        import os, signal, numpy as np, torch
        torch.set_num_threads(2)
        torch.ones(1 << 20).exp()
        a = np.ones((400, 400), np.float32)
        def threads_after_a_call():
            import portile
            assert portile.matmul(a, a, device="cpu").min() == 400
            return len(os.listdir("/proc/self/task"))
        before = len(os.listdir("/proc/self/task"))
"""


def test_calls_follow_pytorchs_count_and_survive_a_fork():
    code = f"""{START}
        def in_a_child():
            if os.fork() == 0:
                signal.alarm(60)
                threads_after_a_call()
                os._exit(0)
            return os.wait()[1]
        print(threads_after_a_call() - before)
        torch.set_num_threads(5)
        before = len(os.listdir("/proc/self/task"))
        print(threads_after_a_call() - before, in_a_child())
    """
    assert run_code(code, PORTILE_THREADS="") == "0\n3 0\n"


def test_a_child_that_is_the_first_to_import_portile():
    code = f"""{START}
        if os.fork() == 0:
            signal.alarm(60)
            threads_after_a_call()
            os._exit(0)
        print(os.wait()[1])
    """
    assert run_code(code, PORTILE_THREADS="") == "0\n"


def test_the_users_own_count_comes_first():
    code = f"""{START}
        print(threads_after_a_call() - before)
    """
    assert run_code(code, PORTILE_THREADS="3") == "2\n"
