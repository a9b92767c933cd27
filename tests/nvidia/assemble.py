"""Compiles the NVIDIA kernels without a card: assemble.py WRITE_KERNELS [PATTERN].

Fails on a spill, a missing matrix instruction, or wgmma that the assembler had to serialise.
Needs clang-19 and ptxas. Clang stands in for the driver's front end; the assembler is the same.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILTINS = Path(__file__).with_name("builtins.cl")
CLANG = [
    *("clang-19", "-x", "cl", "-target", "nvptx64-nvidia-nvcl", "-march=sm_90", "-O3", "-S"),
    *("-Xclang", "-target-feature", "-Xclang", "+ptx85", "-include", str(BUILTINS)),
]
REGISTER_CAP = "-cl-nv-maxrregcount="
MARK = "//sm_90a "
INSTRUCTIONS = {
    "base": [],
    "fma": ["fma.rn.f32"],
    "mma": ["mma.sync.aligned.m16n8k16"],
    "wgmma-tf32": ["wgmma.mma_async", "k8.f32.tf32.tf32"],
    "wgmma": ["wgmma.mma_async", "cp.async.bulk.tensor"],
}


def run(command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise AssertionError(done.stderr[:3000])
    return done.stderr


def assemble(kernel):
    """Returns the number of registers."""
    unit = kernel.stem.split("_")[0]
    options = kernel.read_text().split("\n", 1)[0].split()[1:]
    caps = [word.removeprefix(REGISTER_CAP) for word in options if word.startswith(REGISTER_CAP)]
    ptx = kernel.with_suffix(".ptx")
    run([*CLANG, *(word for word in options if REGISTER_CAP not in word), kernel, "-o", ptx])

    text = ptx.read_text().replace(MARK, "")
    # The units that are not Hopper's own may use only what Ampere has.
    target = "sm_90a" if unit.startswith("wgmma") else "sm_80"
    ptx.write_text(re.sub(r"\.target sm_90\b", f".target {target}", text))
    for instruction in INSTRUCTIONS[unit]:
        assert instruction in text, f"no {instruction}"

    limits = [f"--maxrregcount={cap}" for cap in caps]
    report = run(["ptxas", "-v", "-arch=sm_90a", *limits, ptx, "-o", f"{ptx}.cubin"])
    spills = [int(count) for count in re.findall(r"(\d+) bytes spill stores", report)]
    assert spills, f"no report from ptxas: {report}"
    assert max(spills) == 0, f"{max(spills)} bytes spill"
    assert "serialized" not in report, report
    return max(int(count) for count in re.findall(r"Used (\d+) registers", report))


def judge(kernel):
    try:
        print(f"ok   {kernel.stem}: {assemble(kernel)} registers", flush=True)
    except AssertionError as failure:
        options = kernel.read_text().split("\n", 1)[0]
        print(f"FAIL {kernel.stem}: {failure}\n     {options}", flush=True)
        return False
    return True


def main(writer, pattern="*"):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([Path(writer).resolve()], cwd=folder, check=True)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            passed = list(pool.map(judge, sorted(Path(folder).glob(f"{pattern}.cl"))))
    print(f"{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
