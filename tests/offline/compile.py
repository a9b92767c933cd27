"""Compiles kernels without a card: compile.py WRITE_KERNELS VENDOR [PATTERN]...

Fails on a spill, a missing matrix instruction, or a work-group that the hardware can't hold.
A pattern matches names such as gfx90a/mfma_64x64x32_stages2_dsd_f16; none means all.
One that starts with ! leaves its matches out.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import amd
import intel
import nvidia
from kernel import Kernel

VENDORS = {"amd": amd, "intel": intel, "nvidia": nvidia}


def write_kernels(writer, target, folder):
    folder.mkdir()
    subprocess.run([Path(writer).resolve(), target], cwd=folder, check=True)
    return [Kernel(path, target) for path in sorted(folder.glob("*.cl"))]


def is_wanted(kernel, patterns):
    names = (kernel.name, kernel.path.stem)
    matching = [one for one in patterns if any(fnmatch(name, one.lstrip("!")) for name in names)]
    if any(one.startswith("!") for one in matching):
        return False
    return bool(matching) or all(one.startswith("!") for one in patterns)


def judge(vendor, kernel):
    try:
        print(f"ok   {kernel.name}: {vendor.check(kernel)}", flush=True)
    except AssertionError as failure:
        print(f"FAIL {kernel.name}: {failure}\n     {' '.join(kernel.options)}", flush=True)
        return False
    return True


def main(writer, vendor_name, *patterns):
    vendor = VENDORS[vendor_name]
    with tempfile.TemporaryDirectory() as folder:
        kernels = [
            kernel
            for target in vendor.TARGETS
            for kernel in write_kernels(writer, target, Path(folder, target))
            if is_wanted(kernel, patterns)
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            passed = list(pool.map(lambda kernel: judge(vendor, kernel), kernels))
    print(f"{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
