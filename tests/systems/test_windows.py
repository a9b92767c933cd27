"""The Windows build, under Wine, which reaches this machine's PoCL.

Usage: test_windows.py BUILD_FOLDER [UNITTEST ARGUMENT]...    (where src/package/windows built)
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(sys.argv[1]).resolve()
SCRATCH = tempfile.TemporaryDirectory()
# No single code page has all of these letters.
HOME = Path(SCRATCH.name) / "Zoë 中文 ж"
PACKAGE = HOME / "portile"
PORTILE = PACKAGE / "bin/portile.exe"
DLL = PACKAGE / "bin/libportile-0.dll"
CALLER = PACKAGE / "bin/caller.exe"
POCL = "Portable Computing Language"
WORKLOAD = "gemm-f32-200"
GCC = "x86_64-w64-mingw32-gcc"


def run(*command, status=0, folder=HOME, **variables):
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=folder, env=os.environ | variables, capture_output=True, timeout=900
    )
    output = done.stdout.decode(errors="replace") + done.stderr.decode(errors="replace")
    assert done.returncode == status, f"{words} gave {done.returncode}:\n{output[-4000:]}"
    return output


def wine(*command, **options):
    return run("wine", *command, **options)


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def objdump(option, path):
    return run("x86_64-w64-mingw32-objdump", option, path)


def link(program, *inputs):
    run(GCC, f"-I{PACKAGE}/include", *inputs, f"{PACKAGE}/lib/libportile.dll.a", "-o", program)


def setUpModule():
    os.environ.update(
        WINEPREFIX=f"{SCRATCH.name}/wine",
        WINEDEBUG="-all",
        # No offers to download .NET and a browser, and no entries in the user's menus.
        WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe=",
        LC_ALL="C.UTF-8",
        DISPLAY="",
    )
    shutil.copytree(BUILD / "portile", PACKAGE)
    link(CALLER, "-Wall", "-Werror", HERE / "windows_caller.c")
    # Wine's own processes outlive the command that starts them, and would hold its pipes.
    Path(os.environ["WINEPREFIX"]).mkdir()
    for command in ["wineserver", "--persistent=60"], ["wine", "wineboot"]:
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


def tearDownModule():
    subprocess.run(["wineserver", "--kill"])
    subprocess.run(["wineserver", "--wait"])


class Files(unittest.TestCase):
    def test_need_only_the_systems_dlls(self):
        for file in DLL, PORTILE:
            needed = set(re.findall(r"DLL Name: (\S+)", objdump("-p", file).replace("dll", "DLL")))
            self.assertEqual(needed, {"ADVAPI32.DLL", "KERNEL32.DLL", "msvcrt.DLL"})

    def test_the_dll_exports_just_what_the_headers_declare(self):
        header = PACKAGE / "include/portile/opencl.h"
        text = run(GCC, "-E", f"-I{PACKAGE}/include", f"-I{BUILD}/headers", header)
        declared = set(re.findall(r"dllimport\)\)[^(]*\b(portile_\w+)\(", text))
        self.assertLess({"portile_attention", "portile_cl_get_queue"}, declared)
        self.assertEqual(set(re.findall(r"\t\[ *\d+\] (\w+)\n", objdump("-p", DLL))), declared)

    def test_no_wide_vector_is_moved_as_if_the_stack_were_aligned_for_it(self):
        code = objdump("-d", BUILD / "cpu/libcpu_avx2.a")
        self.assertRegex(code, r"vmovups .*ymm")
        self.assertEqual(re.findall(r"vmov(?:ap[sd]|dqa) .*(?:ymm.*\(|\(.*ymm).*", code)[:3], [])

    def test_the_headers_suit_msvc(self):
        source = HERE.parent / "header_alone.c"
        for language in "/TC", "/TP":
            run(
                *("clang-19", "--driver-mode=cl", "--target=x86_64-pc-windows-msvc", language),
                *("/c", "/Foalone.obj", "/W4", "/WX", "-Wpadded", "/GS-", "/Zl", "/GR-"),
                *("/clang:-ffreestanding", f"/I{PACKAGE}/include", "/imsvc", BUILD / "headers"),
                *('/DHEADER="portile/opencl.h"', "--", source),
            )
            self.assertIn("__imp_portile_dtype_size", objdump("-t", "alone.obj"))
            link(PACKAGE / "bin/alone.exe", "alone.obj", "-Wl,--defsym,_fltused=0")
            wine(PACKAGE / "bin/alone.exe")


class Library(unittest.TestCase):
    def compiles(self, **variables):
        log = wine(CALLER, POCL, **variables)
        self.assertNotIn("warning", log)
        return log.count("info: compiling")

    def test_threads_share_cpu(self):
        self.assertEqual(wine(CALLER, "cpu"), "")

    def test_the_cache_keeps_programs_and_mends_itself(self):
        cache = HOME / "кэш" / "深"
        variables = {"PORTILE_CACHE_DIR": on_windows(cache)}
        self.assertGreater(self.compiles(**variables), 0)
        self.assertEqual({file.suffix for file in cache.iterdir()}, {".bin"})
        self.assertEqual(self.compiles(**variables), 0)
        damaged = next(cache.iterdir())
        whole = damaged.stat().st_size
        os.truncate(damaged, whole // 2)
        self.assertEqual(self.compiles(**variables), 1)
        self.assertGreater(damaged.stat().st_size, whole // 2)

    def test_a_cache_that_others_can_write_is_not_used(self):
        cache = HOME / "open"
        cache.mkdir()
        cache.chmod(0o777)
        self.assertIn("is not used", wine(CALLER, POCL, PORTILE_CACHE_DIR=on_windows(cache)))
        self.assertEqual(list(cache.iterdir()), [])

    def test_opencl_is_not_taken_from_the_working_folder_or_the_path(self):
        planted = HOME / "planted"
        planted.mkdir()
        shutil.copy(DLL, planted / "OpenCL.dll")
        # Wine's own OpenCL.dll would otherwise win wherever another lay.
        overrides = {"WINEDLLOVERRIDES": "opencl=n,b", "WINEPATH": on_windows(planted)}
        self.assertIn(POCL, wine(PORTILE, "devices", folder=planted, **overrides))
        # Beside the program it is taken, which shows that the test can tell.
        shutil.copy(PORTILE, planted)
        self.assertIn("OpenCL.dll lacks", wine(planted / PORTILE.name, "devices", **overrides))


class Command(unittest.TestCase):
    def test_its_system_layer(self):
        wine(BUILD / "tests/systems/test_system.exe")

    def test_cpu_is_as_on_linux_but_for_amx(self):
        facts = Path("/proc/cpuinfo").read_text()
        listed = wine(PORTILE, "devices")
        self.assertIn(re.search(r"model name\s*: (.*)", facts)[1], listed)
        self.assertEqual(" avx2" in listed, " avx2" in facts)
        self.assertEqual(" avx512" in listed, " avx512vl" in facts)

    def assert_sweep_passes(self, *options):
        report = wine(PORTILE, "check", "--jobs=2", *options)
        self.assertRegex(report, r"\n[1-9]\d+ passed, 0 failed")

    def test_a_sweep_on_cpu(self):
        self.assert_sweep_passes("--device=cpu", "--max-work=100000")

    def test_a_sweep_on_opencl(self):
        self.assert_sweep_passes(f"--device={POCL}", "--group=softmax", "--max-work=300")

    def test_bench_writes_plain_json_and_overwrites_nothing(self):
        file = HOME / "résultat 结果.json"
        command = PORTILE, "bench", "--device=cpu", "--workload=gemm-f32-48", "--output", file.name
        wine(*command)
        written = file.read_bytes()
        self.assertNotIn(b"\r", written)
        self.assertRegex(written, rb'"os": "Windows \d+\.\d')
        ours = json.loads(written)["results"][0]
        self.assertEqual((ours["status"], ours["flops"]), ("ok", 2 * 48**3))
        self.assertIn(f"{file.name} exists", wine(*command, status=2))
        self.assertEqual(file.read_bytes(), written)

    def test_tune_searches_and_its_file_is_read_as_notepad_saves_it(self):
        found = wine(
            *(PORTILE, "tune", f"--device={POCL}", f"--workload={WORKLOAD}"),
            *("--tiles=fma 96x128x64 *1", "--dry-run", "--verbose"),
        )
        self.assertRegex(found, r"fma 96x128x64 part 6x16 stages 1 resident 1 +\d")
        sample = (HERE.parent / "tuning/version-1.txt").read_text()
        lines = [re.search(r"(?m)^device .*", found)[0], re.search("product .*", sample)[0]]
        text = "\r\n".join(["portile-tuning 1", *lines, "end"])
        [local] = Path(os.environ["WINEPREFIX"]).glob("drive_c/users/*/AppData/Local")
        file = local / "portile/tuning.txt"
        file.parent.mkdir(exist_ok=True)
        self.addCleanup(file.unlink)
        file.write_text(text, encoding="utf-8-sig")
        self.assertIn("takes 1 tuned choices from C:\\users", wine(CALLER, POCL))
        file.write_text(text, encoding="utf-16")
        self.assertRegex(wine(CALLER, POCL), "warning: .* in UTF-8")

    def test_collect_leaves_the_files_to_send(self):
        script = (PACKAGE / "bin/collect.cmd").read_text()
        for subcommand, limit in {
            "check": "--group=refusals",
            "bench": f"--workload={WORKLOAD}",
            "tune": f"--workload={WORKLOAD} --tiles=none",
        }.items():
            script = script.replace(f'" {subcommand} ', f'" {subcommand} {limit} ')
        (PACKAGE / "bin/brief.cmd").write_text(script)
        collect = "cmd", "/c", "portile\\bin\\brief.cmd"
        results = HOME / "portile-results"
        self.assertIn("no-such-card", wine(*collect, "no-such-card", status=2))
        self.assertFalse(results.exists())
        wine(*collect, "opencl:0")
        names = sorted(file.name for file in results.iterdir())
        self.assertEqual(names, ["bench.json", "check.txt", "devices.txt", "tune.txt"])
        self.assertIn(" passed, 0 failed", (results / "check.txt").read_text())
        self.assertIn("exists", wine(*collect, "opencl:0", status=2))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
