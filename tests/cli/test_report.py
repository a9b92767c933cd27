"""portile report, run as a user runs it.

Usage: test_report.py PORTILE
"""

import csv
import io
import itertools
import json
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

PORTILE = Path(sys.argv[1]).resolve()
ROOT = Path(__file__).resolve().parents[2]
REAL = sorted((ROOT / "bench/results").glob("*.json"))
FORMATS = "html", "svg", "markdown", "csv"


def row(implementation="portile", ms=1, **changes):
    """By default 1,000 operations a byte, and 1 TFLOP/s."""
    return {
        "workload": "gemm",
        "device": "opencl:0",
        "implementation": implementation,
        "operation": "matmul",
        "shape": "N=8",
        "dtype": "f16",
        "precision": "default",
        "status": "ok",
        "ms": ms,
        "flops": 1e9,
        "bytes": 1e6,
        "rel_error": 2e-4,
    } | changes


def document(*rows, **device):
    card = {"name": "opencl:0", "kind": "gpu", "description": "Card", "compute_units": 8}
    return {"schema": 1, "machine": {"devices": [card | device]}, "results": list(rows)}


def words(element):
    return "".join(element.itertext())


def page_lines(page):
    return [line for line in page.iterfind(".//details//tbody/tr") if not line.get("class")]


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def save(self, content, name="a.json"):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    def report(self, *arguments, status=0, **how):
        command = [PORTILE, "report", *arguments]
        done = subprocess.run(command, capture_output=True, cwd=self.folder, **how)
        self.assertEqual(done.returncode, status, f"{arguments}: {done.stderr}")
        if status:
            self.assertEqual(done.stdout, b"")
        return (done.stderr if status else done.stdout).decode()

    def records(self, *arguments):
        return list(csv.DictReader(io.StringIO(self.report(*arguments, "--format=csv"))))

    def columns(self, files, *names):
        return [tuple(record[name] for name in names) for record in self.records(*files)]

    def page(self, *arguments):
        """The page is also well-formed XML, whose parser forgives nothing."""
        return ElementTree.fromstring(self.report(*arguments))


class Figures(Case):
    def test_every_real_row_appears_with_its_own_time(self):
        stored = [
            (path.name, one["workload"], one["implementation"], f"{one['ms']:.6g}")
            if one["status"] in ("ok", "inaccurate")
            else (path.name, one["workload"], one["implementation"], "")
            for path in REAL
            for one in json.loads(path.read_text())["results"]
        ]
        self.assertCountEqual(
            self.columns(REAL, "file", "workload", "implementation", "ms"), stored
        )
        self.assertEqual(len(page_lines(self.page(*REAL))), len(stored))

    def test_the_page_fetches_nothing(self):
        page = self.report(*REAL)
        self.assertNotRegex(page, r'<script|<link|<img|src=|url\(|@import|href="[^#]')
        self.assertLessEqual(
            set(re.findall('href="#(.*?)"', page)), set(re.findall('id="(.*?)"', page))
        )

    def test_the_readme_chart_is_of_the_stored_results(self):
        manual = (ROOT / "docs/report.md").read_text(encoding="utf-8").replace("\\\n", "")
        command = re.search(r"^portile report (.* -o docs/results\.svg .*)$", manual, re.M)
        self.assertTrue(command, "docs/report.md has no command for the chart")
        pattern, *options = shlex.split(command[1])
        files = sorted(ROOT.glob(pattern))
        (self.folder / "docs").mkdir()
        for order in files, files[::-1]:
            self.report(*order, *options)
            self.assertTrue(
                (self.folder / "docs/results.svg").read_bytes()
                == (ROOT / "docs/results.svg").read_bytes(),
                f"docs/results.svg is out of date; run: {command[0]}",
            )
        self.assertIn("(docs/results.svg)", (ROOT / "README.md").read_text(encoding="utf-8"))

    def test_ratios_stay_within_one_device_of_one_file(self):
        elsewhere = row(ms=3, device="cpu")
        first = self.save(document(row(), row("cublas", 2), row("clblast", 8), elsewhere))
        second = self.save(document(row(ms=4)), "b.json")
        self.assertEqual(
            self.columns([first, second], "ms", "ratio_to_untuned_clblast", "portile_lead"),
            [("1", "8", ""), ("2", "4", "2"), ("8", "", "8"), ("3", "", ""), ("4", "", "")],
        )

    def test_bars_are_proportional_to_speed(self):
        file = self.save(document(row(), row("cublas", 4), row(ms=200, device="cpu")))
        page = self.page(file)
        widths = [bar.get("width") for bar in page.iterfind(".//div[@class='plot']//rect")]
        self.assertEqual(widths, ["100.00%", "25.00%", "50.00%", "0.50%"])
        self.assertIn("faint bars magnified 100", words(page))
        picture = self.page(file, "--format=svg")
        widths = [float(bar.get("width")) for bar in picture if "bar" in bar.get("class", "")]
        self.assertEqual([round(width / widths[0], 2) for width in widths], [1, 0.25, 0.5, 0.01])

    def test_a_stand_in_is_never_identical_work(self):
        refusal = row("clblast", None, status="refused")
        file = self.save(document(row(), refusal, row("clblast", 5, dtype="f32", same_work=False)))
        ratio = "ratio_to_untuned_clblast"
        self.assertEqual(self.columns([file], ratio, ratio + "_other_work")[0], ("", "5"))
        ours, _, stand_in = page_lines(self.page(file))
        self.assertIn("[5.00×] untuned, f32 stand-in", words(ours))  # noqa: RUF001
        self.assertNotIn("FLOP/s", words(stand_in))
        self.assertEqual(stand_in.find(".//rect").get("class"), "hollow clblast")
        for name in FORMATS:
            text = self.report(file, "--format", name)
            self.assertIn("untuned", text)
            self.assertIn("other_work" if name == "csv" else "f32 stand-in", text)

    def test_tuned_clblast_is_never_called_untuned(self):
        file = self.save(document(row(), row("clblast", 2, kernel="Sgemm tuned, Xgemm")))
        ratios = self.columns([file], "ratio_to_untuned_clblast", "ratio_to_tuned_clblast")
        self.assertEqual(ratios[0], ("", "2"))
        for name in "html", "svg", "markdown":
            text = self.report(file, "--format", name)
            self.assertRegex(text, r">tuned<|\u00d7 tuned")
            self.assertNotIn("untuned", text)

    def test_a_lone_stand_in_joins_no_other_chart(self):
        lone = self.save(document(row("pytorch", same_work=False)), "b.json")
        charts = self.page(self.save(document(row())), lone).findall(".//details")
        self.assertEqual(["only a stand-in" in words(chart) for chart in charts], [False, True])

    def test_different_work_under_one_name_is_not_compared(self):
        long = "N=8 " * 100
        for ours, theirs in (
            ({}, {"shape": "N=9"}),
            ({}, {"dtype": "f32"}),
            ({}, {"precision": "tf32"}),
            ({}, {"operation": "sdd"}),
            ({"shape": long + "K=1"}, {"shape": long + "K=2"}),
        ):
            with self.subTest(theirs):
                file = self.save(document(row(**ours), row("clblast", 2, **theirs)))
                ratios = self.columns([file], "ratio_to_untuned_clblast", "portile_lead")
                self.assertEqual(ratios, [("", "")] * 2)
                self.assertEqual(len(self.page(file).findall(".//details")), 2)

    def test_a_row_that_did_not_succeed_has_no_speed(self):
        for status in "wrong", "failed", "skipped", "refused", "missing", "overheated":
            with self.subTest(status):
                bad = row(ms=0.125, status=status, note="the reason")
                file = self.save(document(bad, row("clblast", 2)))
                names = "status", "ms", "gflop_per_s", "ratio_to_untuned_clblast", "portile_lead"
                self.assertEqual(
                    self.columns([file], *names),
                    [(status, "", "", "", ""), ("ok", "2", "500", "", "")],
                )
                line = page_lines(self.page(file))[0]
                self.assertIn(f"{status} the reason", words(line))
                self.assertIsNone(line.find(".//svg"))
                for name in FORMATS:
                    self.assertNotRegex(self.report(file, "--format", name), r"0\.125|8\.00 T")

    def test_files_of_one_name_and_device_stay_apart(self):
        files = [self.save(document(row()), f"{name}/a.json") for name in ("old", "new")]
        self.assertEqual(
            self.columns([*files, files[0]], "file"), [("new/a.json",), ("old/a.json",)]
        )
        for name in FORMATS:
            text = self.report(*files, "--format", name)
            self.assertIn("old/a.json", text)
            self.assertIn("new/a.json", text)
            self.assertNotIn(self.folder.name, text)

    def test_names_and_fields_of_later_releases_show(self):
        later = row("rocblas", workload="fft", operation="fft", flops=10**30, watts={"mean": 310})
        file = self.save(document(later, clock=1.7) | {"signature": []})
        self.assertEqual(self.columns([file], "other_fields"), [('watts={"mean": 310.0}',)])
        for expected in "rocblas", "fft", "watts=", "clock=1.7":
            self.assertIn(expected, words(self.page(file)))


class Summary(Case):
    def table(self, *arguments):
        """The page's first table, which the Markdown must repeat."""
        table = self.page(*arguments).find(".//table")
        self.assertEqual(table.get("id"), "summary")
        cells = [[" ".join(words(cell).split()) for cell in line] for line in table.iter("tr")]
        text = self.report(*arguments, "--format=markdown").replace("\\", "").replace("<br>", " ")
        lines = [line for line in text.split("\n## ")[0].splitlines() if line.startswith("| ")]
        self.assertEqual(
            [[" ".join(cell.split()) for cell in line.split("|")[1:-1]] for line in lines], cells
        )
        return [dict(zip(cells[0], line, strict=True)) for line in cells[1:]]

    def cell(self, *rows):
        named = [one | {"workload": "gemm-f16-4096"} for one in rows]
        return self.table(self.save(document(*named)))[0]["f16 GEMM"].replace("\u00d7", "x")

    def test_the_lead_is_over_the_fastest_peer_that_did_the_same_work(self):
        stand_in = row("clblast", 0.25, dtype="f32", same_work=False)
        wrong = row("broken", 0.125, status="wrong")
        for peers, expected in (
            ([row("slow", 8), row("fast", 0.5), stand_in, wrong], "0.500x fast"),
            ([stand_in, wrong], "[0.250x] untuned clblast, f32 stand-in"),
            ([row("clblast", 2, kernel="Hgemm tuned")], "2.00x tuned clblast"),
            ([wrong, row("elsewhere", device="cpu"), row("other", shape="N=9")], "no peer"),
        ):
            with self.subTest(expected):
                self.assertEqual(self.cell(row(), *peers), f"1.00 TFLOP/s {expected} gemm-f16-4096")

    def test_a_wrong_result_shows_as_one(self):
        self.assertRegex(self.cell(row(status="wrong"), row("cublas")), r"^wrong\D* gemm")

    def test_the_workload_is_chosen_by_its_name_and_not_by_its_speed(self):
        rows = [
            row(workload="gemm-f16-1024", ms=0.1),
            row(workload="gemm-f16-2048", ms=0.2, size="small", shape="N=4"),
            row(workload="gemm-f16-2048", ms=0.3, precision="tf32"),
            row(workload="gemm-f16-2048"),
            row(workload="gemm-f16-4096", status="skipped"),
        ]
        (line,) = self.table(self.save(document(*rows)))
        self.assertEqual(line["f16 GEMM"], "1.00 TFLOP/s no peer gemm-f16-2048")
        self.assertEqual(line["Attention"], "")

    def test_published_files_make_one_row_for_each_device_and_set_of_units(self):
        shown = {"attention-d128", "attention-cpu-f32", "gemm-f16-4096", "gemm-f32-4096", "kcross"}
        stored = [json.loads(path.read_text()) for path in REAL]
        devices = {
            (device["description"], device["compute_units"], device["units"])
            for file in stored
            for device in file["machine"]["devices"]
            if any(
                r["device"] == device["name"] and r["workload"] in shown for r in file["results"]
            )
        }
        table = self.table("--published")
        self.assertGreaterEqual(len(table), len(devices))
        self.assertEqual(len({line["Device"] for line in table}), len(table))
        self.assertEqual(self.table(*REAL[::-1]), table)
        self.assertRegex(table[0]["Attention"], r"TFLOP/s [\d.]+\u00d7 \S+ attention-d128$")

    def test_the_command_holds_every_published_result(self):
        inside = self.report("--published", "--format=csv").replace("published:", "")
        self.assertEqual(inside, self.report(*REAL, "--format=csv"))
        one = f"published:{REAL[0].name}"
        self.assertEqual(self.columns([one], "ms"), self.columns(REAL[:1], "ms"))
        self.assertEqual(len(self.records(REAL[0], "--published")), len(self.records(*REAL)))

    def test_the_readers_results_come_first_and_are_marked(self):
        mine = [self.save(document(row(workload="kcross", ms=9)), f"{n}.json") for n in "ab"]
        for published in ["--published"], REAL:
            marks = [line["Device"].startswith("Yours: ") for line in self.table(*published, *mine)]
            self.assertEqual((marks[:3], sum(marks)), ([True, True, False], 2))
            (opened,) = self.page(*published, *mine).findall(".//details[@open]")
            self.assertEqual(len(opened.findall(".//tr[@class='run yours']")), 2)
        self.assertNotIn("Yours", self.report(*mine) + self.report(*REAL))

    def test_charts_are_grouped_by_operation(self):
        operations = "matmul", "fft", "sdd", "fused_attention", "dds", "attention_backward", "add"
        rows = [row(workload=str(i), operation=name) for i, name in enumerate(operations)]
        body = self.page(self.save(document(*rows))).find("body")
        self.assertEqual(
            " ".join(
                words(part.find(".//b")) if len(part) else part.text
                for part in body
                if part.tag in ("h2", "details")
            ),
            "Attention 3 5 Dense GEMM 0 Block-sparse GEMM 2 4 add 6 fft 1 Devices How to read this",
        )


class Text(Case):
    def named(self, name):
        """A file with this name in every field that is shown."""
        fields = "workload", "device", "operation", "shape", "dtype", "precision", "kernel", "note"
        timed = row(name, **dict.fromkeys(fields, name)) | {name: 1}
        headline = timed | {"workload": "kcross", "operation": "k_cross_mm"}
        rows = [timed, timed | {"status": name}, timed | {"same_work": False}]
        rows += [headline, headline | {"implementation": "portile"}]
        content = document(*rows, name=name, description=name, driver=name, units=f"{name} fma")
        peer = dict.fromkeys(("name", "device", "version", "note"), name) | {"status": "ok"}
        content["machine"] |= {"cpu": name, "os": name, "date": name, "peers": [peer]}
        return self.save(content, name.replace("/", "") + ".json")

    def test_markup_stays_text_in_the_page_and_the_picture(self):
        for output in "html", "svg":
            plain = self.page(self.named("plain"), "--format", output)
            for name in "<b>x</b>", "\"'>&lt;", "{}%s%n", "]]><!--", "é漢😀":
                with self.subTest(output=output, name=name):
                    page = self.page(self.named(name), "--format", output)
                    self.assertIn(name, words(page))
                    self.assertEqual(
                        [(part.tag, part.attrib) for part in page.iter()],
                        [(part.tag, part.attrib) for part in plain.iter()],
                    )

    def test_a_spreadsheet_gets_no_formula(self):
        for name in "=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", '="a","b"':
            with self.subTest(name):
                records = self.records(self.named(name))
                self.assertEqual(records[0]["device"], "'" + name.replace("\t", " "))
                for record in records:
                    self.assertFalse([x for x in record.values() if re.match(r"\s*[-=+@]", x)])

    def test_markdown_keeps_its_tables(self):
        plain = self.report(self.named("plain"), "--format=markdown")
        for name, escaped in (
            ("a|b\\|c", r"a\|b\\\|c"),
            ("a\n# b", r"a \# b"),
            ("<b>&amp;", "&lt;b&gt;&amp;amp;"),
            ("*a* _b_ `c` d_e", r"\*a\* \_b\_ \`c\` d_e"),
            ("![a](b) ~c~ $d$", r"!\[a\](b) \~c\~ \$d\$"),
        ):
            with self.subTest(name):
                text = self.report(self.named(name), "--format=markdown")
                self.assertEqual(text.replace(escaped, "plain"), plain)

    def test_any_name_gives_valid_output(self):
        names = "\x1b[2J\x85\u202e\uffff", "é" * 400, "x" + "漢" * 400
        rows = [row(name, workload=name, note=name) for name in names]
        file = self.save(document(*rows), os.fsdecode(b"\xe9.json"))
        for output in "html", "svg":
            text = words(self.page(file, "--format", output))
            self.assertIn("?[2J???", text)
            self.assertIn("?.json", text)


class Files(Case):
    def test_encodings_and_line_ends_read_the_same(self):
        text = json.dumps(document(row(), description="Café 😀"), indent=1, ensure_ascii=False)
        expected = self.report(self.save(text.encode()))
        self.assertIn("Café 😀", expected)
        for encoding in "utf-8", "utf-16-le", "utf-16-be":
            with self.subTest(encoding):
                saved = ("\ufeff" + text.replace("\n", "\r\n")).encode(encoding)
                self.assertEqual(self.report(self.save(saved)), expected)
        piped = self.report("-", input=text.encode())
        self.assertEqual(piped, expected.replace("a.json", "stdin"))

    def test_a_wrong_file_is_named_with_its_cause_and_nothing_is_written(self):
        good = self.save(document(row()))
        old = self.save(b"old", "out.html")
        text = good.read_text()
        for content, cause in (
            (b"", "empty"),
            (text[:-9].encode(), "line 1"),
            (b"workload,ms\n", "isn't valid JSON"),
            ((text + text).encode(), "end of file expected"),
            (text.replace('"ms": 1', '"ms": 1, "ms": 2').encode(), "duplicate"),
            (text.encode("utf-16")[:-1], "cut short"),
            (text.encode("utf-16-le"), "byte-order mark"),
            ([], '"schema"'),
            (document(row()) | {"schema": 2}, "schema 2"),
            (document(), "no results"),
            (document(3), "results[0] needs to be an object"),
            (document(row(), row(ms="1")), 'results[1] needs "ms"'),
            (document(row(ms=0)), '"ms"'),
            (document(row(flops=-1)), '"flops"'),
            (document(row(same_work="false")), '"same_work"'),
            (document(row(workload=None)), '"workload"'),
        ):
            with self.subTest(cause):
                message = self.report(good, self.save(content, "bad.json"), "-o", old, status=2)
                self.assertIn("bad.json", message)
                self.assertIn(cause, message)
                self.assertEqual(old.read_bytes(), b"old")

    def test_bad_usage_names_the_fault(self):
        file = self.save(document(row()))
        self.assertIn("at least one file", self.report(status=2))
        for arguments in (
            ["absent.json"],
            [str(self.folder)],
            ["--format", "pdf"],
            ["-o", "out.pdf"],
            ["-o", "absent/out.html"],
            ["-o", str(self.folder)],
            ["-o"],
            ["--loudly"],
            ["--workload", "gemm", "--workload", "absent"],
            ["--precision", "absent"],
        ):
            with self.subTest(arguments):
                self.assertIn(arguments[-1], self.report(file, *arguments, status=2))
        self.assertEqual(list(self.folder.iterdir()), [file])

    def test_results_are_never_the_output(self):
        file = self.save(document(row()), "results")
        other = self.save(document(row()), "other.json")
        (self.folder / "soft.html").symlink_to(file)
        os.link(file, self.folder / "hard.html")
        for output in "results", "./results", "soft.html", "hard.html", "other.json":
            self.assertIn(output, self.report(file, "--format=csv", "-o", output, status=2))
        for kept in file, other:
            self.assertEqual(json.loads(kept.read_text()), document(row()))

    def test_the_extension_gives_the_format(self):
        file = self.save(document(row()))
        outputs = "a.html", "a.svg", "a.md", "a.CSV"
        for output, name in zip(outputs, FORMATS, strict=True):
            self.assertEqual(self.report("-o", output, "--", file), "")
            written = (self.folder / output).read_text(encoding="utf-8")
            self.assertEqual(written, self.report(file, "--format", name))

    def test_replacing_keeps_links_and_permissions(self):
        old = self.save(b"old", "old.html")
        old.chmod(0o640)
        (self.folder / "link.html").symlink_to(old)
        self.report(self.save(document(row())), "-o", "link.html")
        self.assertIn(b"</html>", old.read_bytes())
        self.assertEqual(old.stat().st_mode & 0o777, 0o640)

    def test_a_write_that_fails_leaves_the_old_report(self):
        file, old = self.save(document(row())), self.save(b"old", "out.html")

        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        self.assertIn("out.html", self.report(file, "-o", old, status=2, preexec_fn=limit_files))
        self.assertEqual(old.read_bytes(), b"old")
        self.assertCountEqual(self.folder.iterdir(), [file, old])


def capped(mebibytes):
    return lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2)


class Limits(Case):
    def setUp(self):
        super().setUp()
        if re.search(rb"__[atm]san_init", PORTILE.read_bytes()):
            self.skipTest("a sanitizer needs more address space than these caps")

    def with_objects(self, count, rows=1):
        """Empty objects under keys cost the most memory for their count."""
        return self.save(document(*[row()] * rows) | {"spare": {str(i): {} for i in range(count)}})

    def test_a_file_past_a_limit_is_refused_by_both_commands(self):
        rows = [row(device=f"opencl:{i}") for i in range(101)]
        for content, cap, limit in (
            (b"[" + b"{}," * 5_000_000 + b"{}]", 64, "500000 values"),
            (b" " * (16 << 20) + b"0", 64, "16 MiB"),
            (document(*[row()] * 20_001), 256, "20000 results"),
            (document(*rows), 64, "100 devices"),
        ):
            file = self.save(content)
            for command in ["report"], ["bench", "--compare"]:
                with self.subTest(limit, command=command):
                    done = subprocess.run(
                        [PORTILE, *command, file], capture_output=True, preexec_fn=capped(cap)
                    )
                    self.assertEqual(done.returncode, 2)
                    self.assertIn(
                        f"a.json is too large: the limit is {limit}", done.stderr.decode()
                    )

    def test_commas_and_brackets_in_text_are_not_values(self):
        self.report(self.save(document(row(note='\\"' + ",[{" * 200_000))))

    def test_the_costliest_files_within_the_limits_open_in_256_mib(self):
        self.report(self.with_objects(499_900), preexec_fn=capped(256))
        mixed = self.with_objects(239_900, rows=20_000)
        self.assertIn(
            "absent", self.report(mixed, "--workload=absent", status=2, preexec_fn=capped(256))
        )
        real = json.loads((ROOT / "bench/results/h100.json").read_text())
        real["results"] = [
            one | {"device": f"opencl:{i // 200}"}
            for i, one in zip(range(20_000), itertools.cycle(real["results"]))
        ]
        self.report(self.save(real), "-o", "all.csv", preexec_fn=capped(256))
        self.assertEqual((self.folder / "all.csv").read_bytes().count(b"\n"), 20_001)

    def test_a_shortage_of_memory_is_not_blamed_on_the_file(self):
        message = self.report(self.with_objects(400_000), status=2, preexec_fn=capped(64))
        self.assertEqual(message, "portile: out of memory\n")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
