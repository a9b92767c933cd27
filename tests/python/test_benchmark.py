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


@pytest.fixture(autouse=True)
def one_processor():
    """Idle threads of both sides spin, and would take the processors from the other tests."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    yield
    os.sched_setaffinity(0, allowed)


def test_workloads_are_the_commands(command):
    def shapes(listing):
        dense = re.sub(r" block=\d+ nnz=\d+", "", listing)
        return re.findall(r"^([a-z][\w-]+) .*?f\d\d +([A-Z]=\S+(?: \w+=\d+)+|[\dx]+)", dense, re.M)

    theirs = shapes(subprocess.check_output([command, "bench", "--list"], text=True))
    assert len(theirs) > 30
    assert shapes(run_python(SCRIPT, "--list", f"--portile={command}")) == theirs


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


def test_attention_is_held_to_its_mask_pages_and_layout(command):
    names = [f"attention-{name}" for name in ("d64-causal", "padded", "decode-paged", "sparse-b32")]
    listing = json.dumps(
        [command, "bench", "--size=small", *(f"--workload={name}" for name in names)]
    )
    printed = run_code(f"""
        import json, sys, torch
        sys.path.insert(0, {str(SCRIPT)!r})
        import operands, peers, workloads

        for case in workloads.list_cases({listing}):
            operation = peers.OPERATIONS[case.work.operation]
            sets = operands.make_sets(case.work, torch.device("cpu"))
            for peer in operation.peers(case.work, sets):
                *inputs, out = peer.sets[0]
                with peer.setting():
                    peer.call(*inputs, out=out)
                got, exact = operation.sample(case.work, peer.sets[0])
                print(case.workload, float((got - exact).norm() / exact.norm()))
    """)
    errors = [line.split() for line in printed.splitlines()]
    assert {name for name, _ in errors} == set(names)
    assert all(0 < float(error) < 5e-3 for _, error in errors)


def test_a_peer_that_refuses_or_fails_loses_only_its_own_row(command):
    printed = run_code(f"""
        import json, sys, torch
        from dataclasses import replace
        sys.path.insert(0, {str(SCRIPT)!r})
        import attention, peers, run, workloads

        def three_peers(work, sets):
            (good,) = attention.dense(work, sets)
            absent = replace(good, name="cudnn", setting=lambda: attention.only("CUDNN_ATTENTION"))
            return [absent, replace(good, name="broken", call=lambda *_, out: 1 / 0), good]

        operations = peers.OPERATIONS
        operations["fused_attention"] = replace(operations["fused_attention"], peers=three_peers)
        command = [{command!r}, "bench", "--size=small", "--workload=attention-cpu-f32"]
        print(json.dumps(run.run_case(*workloads.list_cases(command), torch.device("cpu"))))
    """)
    rows = json.loads(printed)
    statuses = {row["implementation"]: row["status"] for row in rows}
    assert statuses == {"cudnn": "refused", "broken": "failed", "pytorch": "ok"}
    assert rows[1]["note"] == "division by zero"


def test_taylors_peers_compute_their_workloads(command):
    ends = "causal-bf16-d32", "backward", "causal-backward", "decode", "shared", "short"
    names = ["kcross-backward", *(f"taylor-{end}" for end in ends)]
    listing = json.dumps([command, "bench", "--size=small", *(f"--workload={x}" for x in names)])
    printed = run_code(f"""
        import sys, torch
        from dataclasses import replace
        sys.path.insert(0, {str(SCRIPT)!r})
        import operands, peers, portile, workloads

        def shrunk(operand):
            shape = tuple(512 if n in (2000, 4096) else n for n in operand.shape)
            return replace(operand, shape=shape, dtype="f32")

        for case in workloads.list_cases({listing}):
            work = replace(case.work, operands=list(map(shrunk, case.work.operands)))
            operation = peers.OPERATIONS[work.operation]
            for peer in operation.peers(work, operands.make_sets(work, torch.device("cpu"))):
                *inputs, out = peer.sets[0]
                if work.has_state:
                    state = inputs[3].clone()
                    own = portile.taylor_attention(*inputs[:3], state=state, device="cpu")
                with peer.setting():
                    peer.call(*inputs, out=out)
                if work.has_state:
                    torch.testing.assert_close((out, inputs[3]), (own, state))
                got, exact = operation.sample(work, peer.sets[0])
                print(case.workload, float((got - exact).norm() / exact.norm()))
    """)
    errors = [line.split() for line in printed.splitlines()]
    assert {name for name, _ in errors} == set(names)
    assert all(0 < float(error) < 5e-6 for _, error in errors)


def test_a_transformer_blocks_peers_compute_their_workloads(command):
    names = "gemm-gelu", "gemm-silu", "mul", "rms-norm", "layer-norm", "rotary", "take"
    listing = json.dumps([command, "bench", "--size=small", *(f"--workload={x}" for x in names)])
    printed = run_code(f"""
        import sys, torch
        from dataclasses import replace
        sys.path.insert(0, {str(SCRIPT)!r})
        import operands, peers, workloads

        for case in workloads.list_cases({listing}):
            wide = [replace(x, dtype=x.dtype.replace("bf16", "f32")) for x in case.work.operands]
            work = replace(case.work, operands=wide)
            operation = peers.OPERATIONS[work.operation]
            (peer,) = operation.peers(work, operands.make_sets(work, torch.device("cpu")))
            *inputs, out = peer.sets[0]
            peer.call(*inputs, out=out)
            got, exact = operation.sample(work, peer.sets[0])
            assert (got - exact).norm() < 5e-6 * exact.norm(), case.workload
            print(case.workload)
        """)
    assert sorted(printed.split()) == sorted(names)
