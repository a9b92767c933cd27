"""Rules for the library's source: what each module may use, and what a kernel may contain."""

import re
import subprocess
import unittest
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEFINITION = r"^(?!static)\w[^;{}()]*?\b((?:ptl|portile)_\w+)\([^;{}]*\)\n\{"


def module_of(path):
    """A .c file and its .h are one module, and so are system.h and its files for each system."""
    module = path.resolve().relative_to(ROOT).with_suffix("").as_posix()
    return re.sub(r"(?<=^src/core/system)/.*", "", module)


def c_modules():
    """Maps each module to those whose headers it includes or whose functions it calls."""
    sources = {
        path: re.sub(r"/\*.*?\*/", "", path.read_text(encoding="utf-8"), flags=re.S)
        for folder in ("src", "cpu", "cl")
        for path in (ROOT / folder).rglob("*.[ch]")
    }
    homes = {
        name: module_of(path)
        for path, text in sources.items()
        for name in re.findall(DEFINITION, text, re.M)
    }
    graph = {module_of(path): set() for path in sources}
    for path, text in sources.items():
        used = graph[module_of(path)]
        for name in re.findall(r'#include "(.*)"', text):
            found = [each for each in (path.parent / name, ROOT / name) if each.exists()]
            used.update(map(module_of, found[:1]))
        if path.suffix == ".c":
            used.update(homes[name] for name in re.findall(r'".*?"|\w+', text) if name in homes)
        used.discard(module_of(path))
    return graph


def python_modules():
    """Maps each module to those that it imports, at once or later."""
    graph = {}
    for path in (ROOT / "src/python/portile").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        lists = re.findall(r"from (\.+) import (\([^)]*|.*)", text)
        lists += re.findall(r'(?:from |import_module\(")(\.+)(\w+)', text)
        graph[module_of(path).removesuffix("/__init__")] = {
            module_of(path.parents[len(dots) - 1] / name)
            for dots, names in lists
            for name in re.findall(r"\w+", names)
        }
    return graph


class Structure(unittest.TestCase):
    c = c_modules()

    def test_the_c_modules_form_no_circle(self):
        self.assertIn("src/device", self.c["src/buffer"])  # a call, with no include
        TopologicalSorter(self.c).prepare()

    def test_the_python_modules_form_no_circle(self):
        graph = python_modules()
        self.assertIn("src/python/portile/pytorch", graph["src/python/portile/_routing"])
        TopologicalSorter(graph).prepare()

    def test_the_core_and_the_back_ends_use_only_themselves_and_the_core(self):
        strays = [
            f"{module} uses {used}"
            for folder in ("src/core/", "cpu/", "cl/")
            for module in self.c
            for used in self.c[module]
            if module.startswith(folder) and not used.startswith((folder, "src/core/"))
        ]
        self.assertEqual(strays, [])

    def test_no_do_loop_has_a_pragma(self):
        """Mesa's rusticl aborts the process on one."""
        kernels = {path: path.read_text(encoding="ascii") for path in (ROOT / "cl").rglob("*.cl")}
        pattern = r"(UNROLL\w*|_Pragma\(.*\))[\s\\]+do\b"
        self.assertEqual([path for path, text in kernels.items() if re.search(pattern, text)], [])

    def test_no_kernel_has_a_variadic_macro(self):
        """OpenCL C has none. Recent Clang allows them, but NVIDIA's compiler doesn't."""
        kernels = {path: path.read_text(encoding="ascii") for path in (ROOT / "cl").rglob("*.cl")}
        pattern = r"#define \w+\([^)]*\.\.\."
        self.assertEqual([path for path, text in kernels.items() if re.search(pattern, text)], [])

    def test_no_struct_that_kernels_share_ends_in_a_gap(self):
        """Mesa's rusticl refuses such an argument for its size."""
        headers = sorted((ROOT / "cl").rglob("arguments.h"))
        warnings = subprocess.run(
            ["cc", "-fsyntax-only", "-Wpadded", f"-I{ROOT}", "-x", "c", *headers],
            capture_output=True,
            text=True,
            check=True,
        ).stderr
        self.assertNotRegex(warnings, "padding (struct )?size")

    def test_inline_ptx_stands_only_where_a_self_test_runs_it(self):
        folders = {
            path.parent.relative_to(ROOT).as_posix()
            for path in (ROOT / "cl").rglob("*.cl")
            if "__asm__" in path.read_text(encoding="ascii")
        }
        self.assertEqual(
            folders,
            {
                "cl/tile",
                "cl/gemm/hopper",
                "cl/gemm/pairs",
                "cl/attention/hopper",
            },
        )


if __name__ == "__main__":
    unittest.main()
