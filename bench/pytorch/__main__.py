"""Times PyTorch on the workloads of `portile bench`, by the same method and in the same JSON."""

import argparse
import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import torch
from document import (
    Document,
    choose_device,
    is_timed,
    merge,
    new_document,
    publish,
    require_new_file,
    time_cell,
)
from peers import require_full_accuracy
from run import Row, run_case
from turns import Portile
from workloads import Case, list_cases

BENCH_RUN = str(Path(__file__).resolve().parents[1] / "run")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 bench/pytorch", description=__doc__)
    option = parser.add_argument
    option("--device", help="cpu, cuda or cuda:N (default: cuda if PyTorch has it, else cpu)")
    option("--workload", action="append", default=[], help="a name or a glob; may be repeated")
    option("--size", choices=("auto", "full", "small"), default="auto")
    option("--list", action="store_true", help="list the workloads instead of running them")
    option("--portile", metavar="PATH", help="the portile command or bench/run, to run as well")
    option("--portile-device", metavar="NAME", help="its device (default: the same hardware)")
    option("--json", action="store_true", help="print JSON in place of the table")
    option("--output", type=Path, metavar="FILE", help="also write the JSON to this new file")
    return parser


def bench_command(options: argparse.Namespace) -> list[str]:
    path = options.portile or BENCH_RUN
    # bench/run builds the command, and registers a driver that the loader doesn't know.
    start = "--no-install" if Path(path).name == "run" else "bench"
    chosen = [word for pattern in options.workload for word in ("--workload", pattern)]
    return [path, start, "--size", options.size, *chosen]


def portile_command(options: argparse.Namespace, device: torch.device) -> list[str]:
    same_hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    name = options.portile_device or same_hardware
    return [*bench_command(options), "--no-peers", "--device", name]


def summarise(rows: list[Row]) -> str:
    return " ".join(f"{row['implementation']} {time_cell(row)}" for row in rows)


def run_alone(cases: list[Case], device: torch.device) -> Document:
    if device.type == "cpu" and (threads := os.environ.get("PORTILE_THREADS")):
        torch.set_num_threads(int(threads))
    document = new_document(device)
    for number, case in enumerate(cases, 1):
        rows = run_case(case, device)
        document["results"] += rows
        name = case.workload
        print(f"[{number}/{len(cases)}] {name}: {summarise(rows)}", file=sys.stderr)
    return document


def run_in_turns(cases: list[Case], device: torch.device, portile: Portile) -> Document:
    document = new_document(device)
    names = [case.workload for case in cases]
    for index, case in enumerate(cases):
        let_portile_run = partial(portile.catch_up, names[index:])
        let_portile_run(0)
        if device.type == "cpu":
            torch.set_num_threads(portile.compute_units)
        rows = run_case(case, device, let_portile_run)
        document["results"] += rows
        # Portile has begun this workload's line of progress, and will end it.
        if portile.is_at(case.workload):
            print("", summarise(rows), end="", file=sys.stderr, flush=True)
    return merge(portile.finish(), document)


def run(options: argparse.Namespace) -> int:
    device = choose_device(options.device)
    sizes_for = ["--device", "cpu"] if device.type == "cpu" and not options.list else []
    # Given a device, the command lists only the workloads that it will run there.
    if options.portile and device.type == "cuda" and not options.list:
        cases = list_cases(portile_command(options, device))
    else:
        cases = list_cases(bench_command(options) + sizes_for)
    if options.list:
        for case in cases:
            print(f"{case.workload:24} {case.work.dtype:5} {case.work.shape}")
        return 0
    require_new_file(options.output)

    require_full_accuracy()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if options.portile:
        with closing(Portile(portile_command(options, device))) as portile:
            document = run_in_turns(cases, device, portile)
    else:
        document = run_alone(cases, device)

    publish(document, options.json, options.output)
    if any(row["status"] in ("wrong", "failed") for row in document["results"]):
        return 1
    return 0 if any(map(is_timed, document["results"])) else 2


if __name__ == "__main__":
    command_line = make_parser()
    try:
        sys.exit(run(command_line.parse_args()))
    except (ValueError, OSError) as error:
        command_line.error(str(error))
