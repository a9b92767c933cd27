"""portile bench --clblast-tuning, run as a user runs it.

Usage: test_clblast_tuning.py PORTILE
"""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PORTILE = Path(sys.argv[1]).resolve()
STORED = Path(__file__).resolve().parents[2] / "bench/results/clblast"
BENCH = [PORTILE, "bench", "--device=pocl", "--json"]
# Nothing is compiled for it.
SKIPPED = "--workload=gemm-f32-2000000"
MAIN = (
    "GEMMK=0 KREG=1 KWG=16 KWI=2 MDIMA=4 MDIMC=4 MWG=16 NDIMB=4 NDIMC=4 NWG=16 PRECISION=32 "
    "SA=0 SB=0 STRM=0 STRN=0 VWM=1 VWN=1"
)
INCOMPLETE = MAIN.replace("MWG=16 ", "")


def clblast_of(done):
    document = json.loads(done.stdout)
    [peer] = [peer for peer in document["machine"]["peers"] if peer["name"] == "clblast"]
    return peer, [row for row in document["results"] if row["implementation"] == "clblast"]


class Tuning(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        done = subprocess.run([*BENCH, SKIPPED], capture_output=True, text=True)
        cls.device = json.loads(done.stdout)["machine"]["devices"][0]["description"]
        if clblast_of(done)[0]["status"] == "missing":
            raise unittest.SkipTest("no CLBlast is installed")

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def text(self, parameters=MAIN, time=0.051, **changes):
        fields = {
            "kernel_family": "xgemm_1",
            "precision": "32",
            "best_time": f"{time:.2f}",
            "best_parameters": parameters,
            **dict.fromkeys(("arg_m", "arg_n", "arg_k"), "1024"),
            "device": self.device,
            "results": [{"time": 9}, {"time": time}],
        }
        return json.dumps(fields | changes, indent=2)

    def bench(self, *contents, options=(SKIPPED,)):
        for old in self.folder.iterdir():
            old.unlink()
        for number, content in enumerate(contents):
            data = content.encode() if isinstance(content, str) else content
            (self.folder / f"tuned{number}.json").write_bytes(data)
        command = [*BENCH, *options, "--clblast-tuning=tuned*.json"]
        return subprocess.run(command, capture_output=True, text=True, cwd=self.folder)

    def note(self, *contents):
        done = self.bench(*contents)
        self.assertTrue(done.stdout, done.stderr)
        return clblast_of(done)[0]["note"]

    def assert_refused(self, cause, *contents):
        done = self.bench(*contents)
        self.assertEqual((done.returncode, done.stdout), (2, ""), done.stderr)
        self.assertIn(cause, done.stderr)
        self.assertRegex(done.stderr, r"tuned[\d*]\.json")

    def threshold(self, size):
        return self.text(f"XGEMM_MIN_INDIRECT_SIZE={size}", kernel_family="gemm_routine")

    def test_the_parameters_reach_the_main_kernel_and_its_result_is_checked(self):
        """With a tile too short for its step, the main kernel alone computes nonsense."""
        broken = self.text(MAIN.replace("KWG=16", "KWG=2").replace("SA=0", "SA=1"))
        sizes = "--workload=gemm-f32-47", "--workload=gemm-f32-48"
        _, rows = clblast_of(self.bench(broken, self.threshold(48), options=sizes))
        self.assertEqual(
            [(row["kernel"], row["status"]) for row in rows],
            [("Sgemm tuned, XgemmDirect", "ok"), ("Sgemm tuned, Xgemm", "wrong")],
        )

    def test_without_a_threshold_either_kernel_may_run(self):
        _, [row] = clblast_of(self.bench(self.text(), options=["--workload=gemm-f32-70x41x55"]))
        self.assertEqual(row["status"], "ok")
        self.assertIn(row["kernel"], ("Sgemm tuned, Xgemm", "Sgemm tuned, XgemmDirect"))

    def test_each_part_of_the_gemm_takes_its_file(self):
        parts = {
            "xgemm_direct_2": "KWID=2 MDIMAD=8 MDIMCD=8 NDIMBD=8 NDIMCD=8 PADA=1 PADB=0 VWMD=1 "
            "VWND=1 WGD=8",
            "copy": "COPY_DIMX=8 COPY_DIMY=8 COPY_VW=4 COPY_WPT=1",
            "pad": "PAD_DIMX=8 PAD_DIMY=8 PAD_WPTX=1 PAD_WPTY=2",
            "transpose": "TRA_DIM=4 TRA_PAD=0 TRA_SHUFFLE=0 TRA_WPT=8",
            "padtranspose": "PADTRA_PAD=0 PADTRA_TILE=8 PADTRA_WPT=1",
        }
        files = [self.text(values, kernel_family=family) for family, values in parts.items()]
        self.assertEqual(
            self.note(self.text(), *files, self.threshold(0), self.text(precision="16")),
            "tuned: f32 Xgemm, f32 XgemmDirect, f32 Copy, f32 Pad, f32 Transpose, "
            "f32 Padtranspose, f32 GemmRoutine, f16 Xgemm",
        )

    def test_the_best_rate_wins(self):
        """CLBlast sees an incomplete file, and rejects it, only if it beats the first."""
        for slower in {"time": 0.054}, {"time": 0.03, "arg_k": "512"}, {"results": []}:
            self.assertIn("Xgemm", self.note(self.text(), self.text(INCOMPLETE, **slower)))
        for faster in {"time": 0.048}, {"time": 0.1, "arg_k": "4096"}:
            self.assert_refused("rejects tuned1", self.text(), self.text(INCOMPLETE, **faster))

    def test_files_as_editors_save_them(self):
        windows = self.text().replace("\n", "\r\n")
        for encoding in "utf-8-sig", "utf-16":
            self.assertEqual(self.note(windows.encode(encoding)), "tuned: f32 Xgemm")

    def test_the_stored_files_are_complete(self):
        for machine in "h100", "epyc":
            stored = [json.loads(path.read_text()) for path in STORED.glob(f"{machine}-*.json")]
            files = [json.dumps(fields | {"device": self.device}) for fields in stored]
            self.assertIn("f32 Xgemm", self.note(*files))

    def test_a_bad_file_is_refused_before_the_run(self):
        self.assert_refused("No such file")
        for cause, content in (
            ('tuned on "Another card"', self.text(device="Another card")),
            ('"64" in "precision"', self.text(precision="64")),
            ("no part of CLBlast's GEMM", self.text(kernel_family="xaxpy")),
            ("isn't valid JSON", self.text()[:-20]),
            ("too large", self.text() + " " * 2**24),
            ("isn't from one of CLBlast's tuners", "[]"),
            ('no string "best_parameters"', self.text(None)),
            ("lacks a parameter of Xgemm", self.text(INCOMPLETE)),
            ("NAME=NUMBER", self.text("MWG=-16")),
            ("never gives", self.text("MWG=99999999999999999999")),
            ('"MWG=0"', self.text(INCOMPLETE + " MWG=0")),
            ('"MWG=24"', self.text(INCOMPLETE + " MWG=24")),
            ("so many parameters", self.text("MWG=16 " * 33)),
            ("give a file from clblast_tuner_xgemm", self.threshold(64)),
        ):
            with self.subTest(cause):
                self.assert_refused(cause, content)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
