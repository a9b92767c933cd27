"""The PyTorch benchmark, beside the portile command that $PORTILE_COMMAND names."""

import json
import os
import re
import subprocess

import pytest
from support import ROOT, run_code, run_python

pytest.importorskip("torch")
SCRIPT = ROOT / "bench/pytorch"


@pytest.fixture
def command():
    return os.environ.get("PORTILE_COMMAND") or pytest.skip("$PORTILE_COMMAND is not set")


def test_workloads_are_the_commands(command):
    def shapes(listing):
        dense = re.sub(r" block=\d+ nnz=\d+", "", listing)
        return re.findall(r"^([a-z][\w-]+) .*?f\d\d +([A-Z]=\S+(?: \w+=\d+)+|[\dx]+)", dense, re.M)

    theirs = shapes(subprocess.check_output([command, "bench", "--list"], text=True))
    assert len(theirs) > 30
    assert shapes(run_python(SCRIPT, "--list")) == theirs


def test_rows_stand_beside_portiles(command, tmp_path):
    names = ["kcross-heads", "gemm-f32-33x20x7", "softmax-long", "taylor-causal", "add-2d"]
    table = run_python(
        SCRIPT,
        *("--device=cpu", "--size=small", f"--portile={command}", f"--output={tmp_path}/run.json"),
        *(f"--workload={name}" for name in names),
    )
    rows = json.loads((tmp_path / "run.json").read_text())["results"]
    ours = {row["workload"]: row for row in rows if row["implementation"] == "portile"}
    peers = [row for row in rows if row["implementation"] != "portile"]
    assert sorted(row["implementation"] for row in peers) == ["numpy", *["pytorch"] * 5]
    for row in peers:
        own = ours[row["workload"]]
        assert list(row) == list(own)
        for field in ("size", "device", "operation", "shape", "dtype", "flops", "bytes", "status"):
            assert row[field] == own[field]
        assert f"{row['ms'] / own['ms']:.2f}" in table


def test_the_two_sides_alternate(command):
    order = run_code(f"""
        import sys
        sys.path.insert(0, {str(SCRIPT)!r})
        import runpy, timing, turns

        def announce(owner, name, letter):
            method = getattr(owner, name)
            setattr(owner, name, lambda *a, **k: (print(letter, end=""), method(*a, **k)))

        announce(turns.Portile, "run_to_next_pause", "<")
        announce(timing.Measurement, "run_round", ">")
        sys.argv[1:] = ["--device=cpu", "--portile={command}", "--workload=gemm-f32-16"]
        runpy.run_path({str(SCRIPT / "__main__.py")!r}, run_name="__main__")
    """)
    assert order.count("<>") >= 3
