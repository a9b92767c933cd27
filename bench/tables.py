"""Rewrites the speed tables of the manual from bench/results/. With --check it only compares.

A comment above each table says what it holds: the columns' titles, and then the rows.

    <!-- table: Work | ms | Rate | cuBLAS, ms
    h100.json: gemm-f16-4096 = f16 GEMM
    -->

A line of rows names a file and its workloads, either of which may be a glob. A precision other than
the default follows a slash, and any text after "=" fills the first cells. A comment that reads
`<!-- runs: FILES -->` gets a table of those files' hardware and peers. The titles are in COLUMNS
and cell(). One that reads `<!-- summary:`, with lines of rows after it, gets a row for each line:
the median and the worst of its workloads' ratios to the best peer.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PAGES = "README.md", "docs/performance.md", "docs/cpu.md"
REGION = re.compile(r"(<!-- (table|runs|summary):\s(.*?)-->\n\n)(?:\|[^\n]*\n)*", re.S)
TIMES = "\N{MULTIPLICATION SIGN}"
PEERS = {
    "cublas": "cuBLAS",
    "clblast": "CLBlast",
    "cblas": "OpenBLAS",
    "pytorch": "PyTorch",
    "cudnn": "cuDNN",
    "flash-attn-2": "FlashAttention-2",
    "efficient": "memory-efficient",
    "flex-attn": "FlexAttention",
    "transformers": "transformers",
    "numpy": "NumPy",
    "bare-kernel": "bare launch",
}

Row = dict[str, Any]


@dataclass
class Case:
    ours: Row
    run: list[Row]  # all the timed rows of its file

    @property
    def name(self) -> str:
        return f"{self.ours['workload']}/{self.ours['precision']}"

    @property
    def peers(self) -> dict[str, Row]:
        keys = "workload", "size", "precision", "device"
        return {
            PEERS[row["implementation"]]: row
            for row in self.run
            if row is not self.ours and all(row[key] == self.ours[key] for key in keys)
        }


def figure(value: float) -> str:
    """Three significant digits, or a whole number if that is longer."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def bandwidth(row: Row) -> str:
    return f"{figure(row['bytes'] / row['ms'] / 1e6)} GB/s"


def rate(row: Row) -> str:
    if row["operation"] == "model":
        tokens = int(row["shape"].split()[0].removeprefix("tokens="))
        return f"{figure(1e3 * tokens / row['ms'])} tokens/s"
    if row["flops"] <= row["bytes"]:
        return bandwidth(row)
    giga = row["flops"] / row["ms"] / 1e6
    return f"{figure(giga / 1e3)} TFLOP/s" if giga >= 1e3 else f"{figure(giga)} GFLOP/s"


def ratio(case: Case, peer: Row) -> str:
    value = peer["ms"] / case.ours["ms"]
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"


def full_name(peer: Row) -> str:
    name = PEERS[peer["implementation"]]
    if name != "CLBlast":
        return name
    return f"tuned {name}" if " tuned" in peer["kernel"] else f"untuned {name}"


def beside(case: Case) -> str:
    """Every peer that did the same work, or else the first that did other work."""
    named = {full_name(row): row for row in case.peers.values()}
    same = [f"{ratio(case, row)}{TIMES} {name}" for name, row in named.items() if row["same_work"]]
    name, row = next(iter(named.items()))
    other = "dense" if "dense" in row["note"] else row["dtype"]
    return ", ".join(same) or f"{ratio(case, row)}{TIMES} {other} {name}"


def beside_the_best(case: Case) -> str:
    """The fastest peer that did the same work, or else in brackets the fastest of the others."""
    if not case.peers:
        return ""
    best = min(case.peers.values(), key=lambda row: (not row["same_work"], row["ms"]))
    return ratio(case, best) if best["same_work"] else f"[{ratio(case, best)}]"


def share_of_add(case: Case) -> str:
    add = next(row for row in case.run if row["workload"] == "add-large")
    return f"{case.ours['bytes'] / case.ours['ms'] / (add['bytes'] / add['ms']):.2f}"


COLUMNS: dict[str, Callable[[Case], str]] = {
    "Workload": lambda case: f"`{case.name}".replace("/", "`, ").removesuffix(", default"),
    "Shape": lambda case: case.ours["shape"],
    "Type": lambda case: case.ours["dtype"],
    "Unit": lambda case: f"`{case.ours['kernel'].split()[0]}`",
    "ms": lambda case: figure(case.ours["ms"]),
    "Rate": lambda case: rate(case.ours),
    "Bandwidth": lambda case: bandwidth(case.ours),
    "Error": lambda case: f"{case.ours['rel_error']:.1e}".replace("e-0", "e-"),
    "Beside": beside,
    f"{TIMES} best": beside_the_best,
    "Share of `add-large`": share_of_add,
}


def cell(case: Case, title: str) -> str:
    """A peer's columns are its time, as in "cuBLAS, ms", and its ratio."""
    if title in COLUMNS:
        return COLUMNS[title](case)
    name = title.removeprefix(f"{TIMES} ").removesuffix(", ms")
    if name not in PEERS.values():
        sys.exit(f"there is no column '{title}'")
    if not (peer := case.peers.get(name)):
        return ""
    text = figure(peer["ms"]) if title.endswith(", ms") else ratio(case, peer)
    return text if peer["same_work"] else f"[{text}]"


def load(files: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for path in sorted((ROOT / "bench/results").glob(files)):
        yield path.name, json.loads(path.read_text(encoding="utf-8"))


def find_cases(files: str, workloads: str) -> list[Case]:
    pattern = workloads if "/" in workloads else f"{workloads}/default"
    for _, document in load(files):
        run = [row for row in document["results"] if row["status"] in ("ok", "inaccurate")]
        cases = [Case(row, run) for row in run if row["implementation"] == "portile"]
        if found := [case for case in cases if fnmatchcase(case.name, pattern)]:
            return found
    sys.exit(f"bench/results/{files} has no time for {workloads}")


def speed_table(spec: str) -> Iterator[list[str]]:
    head, *lines = spec.splitlines()
    titles = head.split(" | ")
    yield titles
    for line in lines:
        selection, _, text = line.partition(" = ")
        files, _, patterns = selection.partition(": ")
        fixed = text.split(" | ") if text else []
        for pattern in patterns.split():
            for case in find_cases(files, pattern):
                yield fixed + [cell(case, title) for title in titles[len(fixed) :]]


def ratio_to_the_best(case: Case) -> float:
    times = [row["ms"] for row in case.peers.values() if row["same_work"]]
    if not times:
        sys.exit(f"no peer did the work of {case.name}")
    return float(min(times) / case.ours["ms"])


def summary_table(spec: str) -> Iterator[list[str]]:
    yield ["Set", "Shapes", "Median", "Worst", "Worst shape"]
    for line in spec.splitlines():
        selection, _, text = line.partition(" = ")
        files, _, patterns = selection.partition(": ")
        cases = [case for pattern in patterns.split() for case in find_cases(files, pattern)]
        worst = min(cases, key=ratio_to_the_best)
        yield [
            text or f"`{patterns}`",
            str(len(cases)),
            f"{median(map(ratio_to_the_best, cases)):.2f}",
            f"{ratio_to_the_best(worst):.2f}",
            f"`{worst.ours['workload']}`: {worst.ours['shape']}",
        ]


def runs_table(spec: str) -> Iterator[list[str]]:
    yield ["File", "Device", "Driver", "Peers"]
    for files in spec.split():
        for name, document in load(files):
            device = document["machine"]["devices"][0]
            peers = [
                f"{PEERS[peer['name']]} {peer['version'].removeprefix('OpenBLAS ')}"
                + (", tuned" if peer["note"].startswith("tuned") else "")
                for peer in document["machine"]["peers"]
                if peer["status"] == "ok" and peer["name"] != "bare-kernel"
            ]
            hardware = f"{device['description']}, {device['compute_units']} compute units"
            yield [f"`{name}`", hardware, device["driver"].partition(" (")[0], "; ".join(peers)]


def fill(region: re.Match[str]) -> str:
    makers = {"table": speed_table, "runs": runs_table, "summary": summary_table}
    head, *rows = makers[region[2]](region[3])
    lines = [f"| {' | '.join(cells)} |\n" for cells in (head, *rows)]
    return "".join([region[1], lines[0], "|---" * len(head) + "|\n", *lines[1:]])


def main() -> None:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit("Usage: python3 bench/tables.py [--check]")
    for page in PAGES:
        old = (ROOT / page).read_text(encoding="utf-8")
        new, regions = REGION.subn(fill, old)
        if not regions:
            sys.exit(f"{page} has no marked table")
        if new != old and sys.argv[1:]:
            sys.exit(f"{page} is out of date; run: python3 bench/tables.py")
        if new != old:
            (ROOT / page).write_text(new, encoding="utf-8")


if __name__ == "__main__":
    main()
