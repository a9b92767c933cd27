"""portile tune, run as a user runs it. Nothing here depends on which tile is faster.

Usage: test_command.py PORTILE SAMPLE
"""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PORTILE = sys.argv[1]
SAMPLE = Path(sys.argv[2]).read_text()
POCL = "--device=Portable Computing Language"
WORKLOAD = "--workload=gemm-f32-200"
NO_SEARCH = ["tune", POCL, WORKLOAD, "--tiles=none"]


class Tune(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = Path(folder.name) / "tuning.txt"
        self.file.write_text(SAMPLE)
        os.environ["PORTILE_TUNING_FILE"] = str(self.file)

    def portile(self, *arguments, status=0):
        done = subprocess.run([PORTILE, *arguments], capture_output=True, text=True)
        self.assertEqual(done.returncode, status, f"{arguments}:\n{done.stdout}{done.stderr}")
        return done

    def assert_file_is(self, text):
        self.assertEqual(self.file.read_text(), text)
        self.assertEqual(list(self.file.parent.iterdir()), [self.file])

    def test_bad_usage_exits_with_2_and_names_the_fault(self):
        for arguments in (
            ["--time", "0"],
            ["--time", "1h"],
            ["--jobs", "65"],
            ["--precision", "exact"],
            ["--workload", "no-such-work"],
            ["--device", "no such chip"],
            [POCL, "--device", "cpu"],
            [POCL, "--workload", "add-1d"],
        ):
            with self.subTest(arguments):
                self.assertIn(arguments[-1], self.portile("tune", *arguments, status=2).stderr)
        self.assert_file_is(SAMPLE)

    def test_cpu_has_nothing_to_tune(self):
        self.assertIn("nothing to tune", self.portile("tune", "--device=cpu").stdout)

    def test_a_dry_run_lists_candidates_and_logs_plain_lines(self):
        done = self.portile(*NO_SEARCH, "--tiles=fma 96x128x64 *1", "--dry-run", "--verbose")
        self.assertRegex(done.stdout, r"fma 96x128x64 part 6x16 stages 1 resident 1 +\d")
        self.assertRegex(done.stdout, r"gemm-f32-200 .* 1/1 ")
        self.assertIn("[1/1] gemm-f32-200", done.stderr)
        self.assertNotIn("\033", done.stderr)
        self.assert_file_is(SAMPLE)

    def test_a_terminal_gets_a_bar(self):
        ours, theirs = pty.openpty()
        shown = b""
        with subprocess.Popen(
            [PORTILE, *NO_SEARCH],
            stdout=subprocess.DEVNULL,
            stderr=theirs,
            env={**os.environ, "TERM": "xterm"},
        ):
            os.close(theirs)
            with contextlib.suppress(OSError):  # how Linux ends a terminal's output
                while more := os.read(ours, 4096):
                    shown += more
        os.close(ours)
        self.assertRegex(shown, rb"\r\[[#.]{20}\] +\d+% \d+/600 s  gemm-f32-200")
        self.assertTrue(shown.endswith(b"\r\033[K"))

    def test_an_interrupted_run_keeps_the_old_file(self):
        with subprocess.Popen([PORTILE, "tune", POCL], stderr=subprocess.PIPE, text=True) as run:
            next(line for line in run.stderr if line.startswith("[1/"))
            run.terminate()
        self.assertEqual(run.returncode, -signal.SIGTERM)
        self.assert_file_is(SAMPLE)

    def test_a_foreign_file_stops_the_run_and_stays(self):
        self.file.write_text("shopping list\n")
        done = self.portile(*NO_SEARCH, status=2)
        self.assertIn(f"{self.file} does not start with", done.stderr)
        self.assertEqual(done.stdout, "")
        self.assert_file_is("shopping list\n")

    def test_bench_and_check_use_the_file_and_say_so(self):
        device = self.portile(*NO_SEARCH, "--verbose").stdout.splitlines()[0]
        own = re.sub("device Some CPU.*", lambda _: device, SAMPLE)
        self.file.write_text("\ufeff" + own, encoding="utf-8", newline="\r\n")
        bench = ["bench", POCL, WORKLOAD, "--no-peers", "--json"]
        done = self.portile(*bench)
        self.assertIn(f"1 tuned choice from {self.file}", done.stderr)
        self.assertIn(" tuned", json.loads(done.stdout)["results"][0]["kernel"])
        checked = self.portile("check", POCL, "--group=tuned", "--jobs=1")
        self.assertIn("7 passed, 0 failed", checked.stdout)

        self.file.write_text(own[:-9])
        done = self.portile(*bench)
        self.assertIn(f"warning: the tuning file {self.file} is ignored", done.stderr)
        self.assertNotIn("tuned", done.stdout)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
