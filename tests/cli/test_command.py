"""The portile command, run as a user runs it.

Usage: test_command.py PORTILE PORTILE_WITHOUT_JANSSON
"""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

PORTILE, WITHOUT_JANSSON = sys.argv[1:3]
POCL = "Portable Computing Language"
QUICK_BENCH = ["bench", "--device", "cpu", "--workload", "add-1d"]
ROW_FIELDS = {
    "workload",
    "shape",
    "dtype",
    "precision",
    "device",
    "implementation",
    "kernel",
    "status",
    "ms",
    "flops",
    "bytes",
    "rel_error",
}


def refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


class Command(unittest.TestCase):
    def portile(self, *arguments, status=0, command=PORTILE):
        done = subprocess.run([command, *arguments], capture_output=True, text=True)
        self.assertEqual(done.returncode, status, f"{arguments}:\n{done.stdout}{done.stderr}")
        return done

    def test_help_names_each_command(self):
        overview = self.portile("--help").stdout
        for command in "devices", "check", "bench", "tune":
            self.assertIn(command, overview)
            self.assertIn(command, self.portile(command, "--help").stdout)

    def test_devices_lists_cpu_and_opencl(self):
        listing = self.portile("devices").stdout
        self.assertRegex(listing, r"\bcpu\b")
        self.assertIn("opencl:0", listing)

    def test_bad_usage_exits_with_2_and_names_the_fault(self):
        for arguments in (
            ["juggle"],
            ["devices", "--loudly"],
            ["check", "--device"],
            ["check", "--device", "no such chip"],
            ["bench", "--device", "no such chip"],
            ["bench", "--workload", "no-such-work"],
            [*QUICK_BENCH, "--compare", "no-such-file.json"],
        ):
            with self.subTest(arguments):
                done = self.portile(*arguments, status=2)
                self.assertIn(arguments[-1], done.stderr)
                self.assertEqual(done.stdout, "")

    def bench_rows(self, device: str, *workloads: str, peers: bool = True) -> list[dict[str, Any]]:
        chosen = [f"--workload={name}" for name in workloads] + ([] if peers else ["--no-peers"])
        arguments = "bench", "--device", device, "--size=small", "--json", *chosen
        done = self.portile(*arguments, command=WITHOUT_JANSSON)  # whose bursts are short
        return json.loads(done.stdout)["results"]

    def test_check_runs_one_group(self) -> None:
        lines = self.portile("check", "--device", "cpu", "--group", "add").stdout.splitlines()
        self.assertRegex(lines[-1], r"^[1-9]\d* passed, 0 failed, \d+ skipped$")

    def test_bare_kernel_joins_only_a_contiguous_add_on_opencl(self) -> None:
        rows = self.bench_rows(POCL, "add-2d", "add-transposed", "add-broadcast")
        self.assertEqual(
            [(row["workload"], row["implementation"]) for row in rows],
            [
                *(("add-2d", "portile"), ("add-2d", "bare-kernel")),
                *(("add-transposed", "portile"), ("add-broadcast", "portile")),
            ],
        )
        self.assertEqual({(row["status"], row["same_work"]) for row in rows}, {("ok", True)})

    def test_transposed_products_are_right_for_portile_and_its_peer(self) -> None:
        rows = self.bench_rows("cpu", "gemm-f16-nt", "gemm-f16-tn", "gemm-f16-tt")
        statuses = [row["status"] for row in rows if row["status"] not in ("refused", "missing")]
        self.assertIn(statuses, (["ok"] * 3, ["ok"] * 6))
        self.assertEqual(len({row["shape"] for row in rows}), 3)

    def test_attention_workloads_are_right_and_have_no_peer(self) -> None:
        rows = self.bench_rows("cpu", "softmax*", "sparse-layer", "taylor*")
        self.assertEqual(
            [(row["implementation"], row["status"]) for row in rows], [("portile", "ok")] * 21
        )
        moved = {row["workload"]: row["bytes"] for row in rows}
        self.assertEqual(moved["softmax"], 2 * 4 * 1024 * 1024 * 2)
        self.assertEqual(moved["softmax-backward"], 3 * 4 * 1024 * 1024 * 2)
        self.assertEqual(moved["taylor"], 4 * 4096 * (16 + 16 + 64 + 64) * 4)
        self.assertEqual(moved["taylor-decode"], 32 * (160 * 2 + 153 * 65 * 4))
        flops = {row["workload"]: row["flops"] for row in rows}
        self.assertEqual(flops["taylor"], 4 * 4096 * 153 * 65 * 4)
        self.assertEqual(flops["taylor-causal-backward"], 3 * flops["taylor"])
        self.assertEqual(flops["taylor-shared"], (256 * 16 + 8192) * 561 * 33 * 2)

    def test_gradients_of_k_cross_mm_are_right(self) -> None:
        (row,) = self.bench_rows("cpu", "kcross-backwar?")
        self.assertEqual((row["status"], row["flops"]), ("ok", 4 * 2000 * 8128 * 128))

    def test_gradients_of_attention_are_right(self) -> None:
        rows = self.bench_rows("cpu", "attention-backward-gq?", "attention-backward-spars?")
        self.assertEqual([row["status"] for row in rows], ["ok"] * 2)
        flops = {row["workload"]: row["flops"] for row in rows}
        self.assertEqual(flops["attention-backward-gqa"], 2.5 * 8 * 4 * 512 * 512 * 128 / 2)

    def test_softmax_of_any_size(self) -> None:
        rows = self.bench_rows("cpu", "softmax-f32-5x49", "softmax-backward-bf16-3x1001")
        self.assertEqual(
            [(row["status"], row["bytes"]) for row in rows],
            [("ok", 2 * 5 * 49 * 4), ("ok", 3 * 3 * 1001 * 2)],
        )
        for name in "softmax-f16-5x", "softmax-f16-5x4x3", "softmax-f16-1x8193", "gemm-f16-5x4":
            self.portile("bench", "--workload", name, status=2)

    def test_operations_on_rows_count_each_tensor_once(self) -> None:
        names = [f"{name}-bf16-5x300" for name in ("mul", "rms-norm", "layer-norm", "take")]
        rows = self.bench_rows("cpu", *names)
        matrix, vector = 5 * 300 * 2, 300 * 2
        sizes = 3 * matrix, 2 * matrix + vector, 2 * matrix + 2 * vector, 2 * matrix + 5 * 4
        self.assertEqual(
            [(row["status"], row["bytes"]) for row in rows], [("ok", x) for x in sizes]
        )

    def test_a_linear_layer_has_a_transposed_weight(self) -> None:
        (row,) = self.bench_rows("cpu", "linear-bf16-3x40x24", peers=False)
        self.assertEqual((row["status"], row["shape"]), ("ok", "M=3 N=40 K=24 trans_b=1"))

    def test_structured_layouts_keep_their_blocks(self) -> None:
        listing = self.portile("bench", "--list").stdout
        self.assertRegex(listing, rf"(?m)^dsd-causal .* nnz={64 * 65 // 2}$")
        self.assertRegex(listing, r"(?m)^dsd-window .* nnz=1016$")
        self.assertRegex(listing, rf"(?m)^sparse-layer .* nnz={16 * (28 + 57 * 8)}$")

    def test_the_shape_sets_keep_their_sizes_and_run_only_when_named(self) -> None:
        listing = self.portile("bench", "--list", "--workload=model-*", "--workload=random*").stdout
        self.assertEqual(len(listing.splitlines()), 53)
        self.assertRegex(listing, r"(?m)^model-vit-scores .* H=384 M=197 N=197 K=64 trans_b=1$")
        self.assertRegex(listing, r"(?m)^random-21 .* M=473 N=1173 K=1467$")
        for chosen in [], ["--workload=*"]:
            self.assertNotRegex(self.portile("bench", "--list", *chosen).stdout, "model-|random-")

    def test_the_json_list_describes_what_a_device_would_run(self) -> None:
        chosen = "--workload=sparse-q*", "--workload=gemm-f16-tn"
        listing = self.portile("bench", "--list", "--json", "--device=cpu", *chosen).stdout
        turned, sparse = json.loads(listing)["workloads"]
        self.assertEqual((turned["size"], sparse["size"]), ("full", "small"))
        self.assertEqual([x["transposed"] for x in turned["tensors"]], [True, False, False])
        self.assertNotIn("dense", turned)
        dense = sparse["dense"]
        self.assertEqual((dense["operation"], dense["flops"]), ("matmul", 2 * 4 * 1024**2 * 64))
        self.assertEqual(
            [x["shape"] for x in dense["tensors"]],
            [[1, 4, 1024, 64], [1, 4, 64, 1024], [1, 4, 1024, 1024]],
        )

    def test_a_stand_in_on_cpu_is_timed_each_time(self) -> None:
        rows = self.bench_rows("cpu", "gemm-f16-40", "gemm-bf16-40")
        if any(row["status"] == "missing" for row in rows):
            self.skipTest("no CBLAS is installed")
        notes = [row["note"] for row in rows if row["dtype"] == "f32"]
        self.assertEqual(notes, ["other work: f32"] * 2)

    def test_a_stand_in_on_opencl_is_timed_once(self) -> None:
        rows = self.bench_rows("pocl", "gemm-f16-40", "gemm-bf16-40", "gemm-f16-48")
        if any(row["status"] == "missing" for row in rows):
            self.skipTest("no CLBlast is installed")
        first, repeat, other = (row for row in rows if row["dtype"] == "f32")
        self.assertEqual((repeat["workload"], repeat["same_work"]), ("gemm-bf16-40", False))
        self.assertEqual(repeat["ms"], first["ms"])
        self.assertIn("timed beside gemm-f16-40", repeat["note"])
        self.assertNotIn("timed beside", other["note"])

    def test_x10_is_ten_times_the_work(self):
        for name in (
            "add-2d",
            "gemm-f16-tiny",
            "gemm-batch",
            "kcross-heads",
            "taylor-causal-backward",
        ):
            rows = self.bench_rows("cpu", name, f"{name}-x10", peers=False)
            flops = {row["workload"]: row["flops"] for row in rows}
            self.assertEqual(flops[f"{name}-x10"], 10 * flops[name])

    def test_bench_prints_a_table(self):
        self.assertIn("add-1d", self.portile(*QUICK_BENCH).stdout)

    def test_bench_prints_json(self):
        text = self.portile(*QUICK_BENCH, "--json").stdout
        report = json.loads(text, parse_constant=refuse_constant)
        self.assertEqual(report["schema"], 1)
        self.assertIsInstance(report["machine"], dict)
        for row in report["results"]:
            self.assertEqual(ROW_FIELDS - row.keys(), set())
            self.assertEqual((row["workload"], row["device"]), ("add-1d", "cpu"))
        [ours] = [row for row in report["results"] if row["implementation"] == "portile"]
        self.assertEqual((ours["status"], ours["dtype"]), ("ok", "f32"))
        self.assertEqual((ours["flops"], ours["bytes"]), (1024, 3 * 4 * 1024))
        self.assertGreater(ours["ms"], 0)
        self.assertLess(ours["rel_error"], 1e-7)

    def test_only_reading_results_needs_jansson(self):
        self.assertIn("add-1d", self.portile(*QUICK_BENCH, command=WITHOUT_JANSSON).stdout)
        for reader in ["report"], ["bench", "--compare"], [*QUICK_BENCH, "--clblast-tuning"]:
            refusal = self.portile(*reader, "saved.json", status=2, command=WITHOUT_JANSSON)
            self.assertIn("libjansson-dev", refusal.stderr)

    def test_bench_warns_of_json_that_is_too_large_to_read_back(self) -> None:
        skipped = [f"--workload=gemm-f32-{100_000 + i}x2000000x2000000" for i in range(20_001)]
        done = self.portile("bench", "--device=cpu", "--no-peers", "--json", *skipped, status=2)
        self.assertIn("has 20001 results, and report and --compare read at most 20000", done.stderr)

    def test_bench_compares_with_its_own_output(self):
        if "needs Jansson" in self.portile("report", "no-such-file.json", status=2).stderr:
            self.skipTest("the command was built without Jansson")
        with tempfile.TemporaryDirectory(dir=".") as folder:
            saved = Path(folder) / "saved.json"
            saved.write_text(self.portile(*QUICK_BENCH, "--json").stdout)
            self.assertIn("add-1d", self.portile(*QUICK_BENCH, "--compare", saved).stdout)
            saved.write_text(saved.read_text()[:-20])
            refusal = self.portile(*QUICK_BENCH, "--compare", saved, status=2)
            self.assertIn("saved.json", refusal.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
