"""After a device is lost, its tensors are refused and its name opens it anew."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import run_code

# Stands before the real loader, and on request fails a queue for good, as a GPU's fault does.
LOADER = """
#include <dlfcn.h>
#include <stddef.h>

static void *latest, *lost;
int is_released;

void lose_latest_queue(void) { lost = latest, is_released = 0; }

#define REAL(name) ((__typeof__(name) *)dlsym(dlopen("libreal.so", RTLD_NOW), #name))
#define FORWARD(name, ...) latest = q; return q == lost ? -36 : REAL(name)(__VA_ARGS__)

int clFinish(void *q) { FORWARD(clFinish, q); }
int clEnqueueMarkerWithWaitList(void *q, unsigned n, void *waits, void *done)
{ FORWARD(clEnqueueMarkerWithWaitList, q, n, waits, done); }
int clEnqueueNDRangeKernel(void *q, void *kernel, unsigned rank, void *offset, void *global,
                           void *local, unsigned n, void *waits, void *done)
{ FORWARD(clEnqueueNDRangeKernel, q, kernel, rank, offset, global, local, n, waits, done); }
int clReleaseCommandQueue(void *q)
{
    if (q == lost)
        lost = NULL, is_released = 1;
    return REAL(clReleaseCommandQueue)(q);
}
"""


@pytest.fixture(scope="module")
def loader_folder(opencl, tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    folder = tmp_path_factory.mktemp("loader")
    maps = Path("/proc/self/maps").read_text().split()
    real = next(path for path in maps if "/libOpenCL.so" in path)

    def build(name, source, *flags):
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", name, "-xc", "-", *flags]
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)

    # The rest of OpenCL comes from the real loader, which needs another name to be a dependency.
    build("libreal.so", "")
    build("libOpenCL.so.1", LOADER, "-Wl,--no-as-needed", "-L.", "-lreal", "-ldl")
    (folder / "libreal.so").unlink()
    (folder / "libreal.so").symlink_to(real)
    return folder


def test_a_lost_device_is_opened_anew(opencl, loader_folder):
    code = f"""
        import ctypes, gc, numpy as np, portile, pytest
        loader = ctypes.CDLL("{loader_folder}/libOpenCL.so.1")
        a = np.ones((1, 1, 16, 16), np.float32)
        sparse = portile.blocksparse.softmax([[1]], 16)
        kept = portile.to_device(a, "cpu")

        for device in ("{opencl}", None):
            old = portile.to_device(a, device)
            sparse(old).wait()
            loader.lose_latest_queue()
            with pytest.raises(portile.Error, match="was lost while"):
                portile.add(a, a, device=device)

            new = portile.to_device(a, device)
            print(new.device, portile.add(a, a, device=device).max(), sparse(new).numpy().max())
            for use in (
                lambda: old.numpy(),
                lambda: sparse(old),
                lambda: portile.add(new, old),
                lambda: portile.add(old, new),
                lambda: portile.to_device(old, "{opencl}"),
            ):
                with pytest.raises(portile.Error, match="was lost earlier, with its tensors"):
                    use()
            print(portile.add(new, a, device=device).numpy().max())
            del old, new
            gc.collect()
            print(ctypes.c_int.in_dll(loader, "is_released").value)
        print(portile.add(kept, kept, device="cpu").numpy().max())
    """
    path = os.pathsep.join(filter(None, [str(loader_folder), os.environ.get("LD_LIBRARY_PATH")]))
    output = run_code(code, LD_LIBRARY_PATH=path, PORTILE_DEVICE=opencl)
    assert output == f"{opencl} 2.0 0.0625\n2.0\n1\n" * 2 + "2.0\n"


def test_a_forked_child_is_told_every_time(opencl):
    code = f"""
        import os, numpy as np, portile
        a = np.ones(3, np.float32)
        portile.add(a, a)
        if os.fork() == 0:
            os.environ["PORTILE_DEVICE"] = ""
            for device in (None, None, "{opencl}"):
                try:
                    portile.add(a, a, device=device)
                except portile.Error as error:
                    print("forked" in str(error))
        else:
            print(os.wait()[1])
    """
    assert run_code(code, PORTILE_DEVICE=opencl) == "True\nTrue\nTrue\n0\n"
