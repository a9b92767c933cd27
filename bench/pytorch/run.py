"""Runs one workload and gives its rows of the JSON document."""

import math
import os
import statistics
from typing import Any

import torch
from operands import ERROR_BOUNDS, make_sets, relative_error
from peers import peers_for
from timing import HandOver, Measurement, time_peers
from workloads import Case, Work

Row = dict[str, Any]
UNRECOGNISABLE_ERROR = 0.1


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def blank_row(case: Case, device: torch.device) -> Row:
    work, is_sparse = case.work, case.workload.is_sparse
    dense = "product" if work.operation == "matmul" else work.operation
    return {
        "workload": case.workload.name,
        "size": case.size,
        "device": str(device),
        "implementation": "pytorch",
        "operation": work.operation,
        "shape": work.describe(),
        "dtype": work.dtype,
        "precision": "default",
        "same_work": not is_sparse,
        "kernel": "",
        "status": "ok",
        "ms": None,
        "ms_min": None,
        "ms_max": None,
        "rounds": 0,
        "calls_per_round": 0,
        "flops": work.flops,
        "bytes": work.bytes,
        "rel_error": None,
        "note": f"other work: the dense {work.dtype} {dense}" if is_sparse else "",
    }


def conclude(row: Row, work: Work, measurement: Measurement) -> Row:
    error = relative_error(work, measurement.last_operands())
    row = row | {
        "implementation": measurement.peer.name,
        "kernel": measurement.peer.kernel,
        "ms": statistics.median(measurement.round_ms),
        "ms_min": min(measurement.round_ms),
        "ms_max": max(measurement.round_ms),
        "rounds": len(measurement.round_ms),
        "calls_per_round": measurement.calls,
        "rel_error": error if math.isfinite(error) else None,
    }
    bound = ERROR_BOUNDS[work.result_dtype]
    if not error <= bound:
        row["status"] = "inaccurate" if error < UNRECOGNISABLE_ERROR else "wrong"
        notes = [f"the error is above the bound of {bound:.1e}", row["note"]]
        row["note"] = "; ".join(filter(None, notes))
    return row


def run_case(case: Case, device: torch.device, hand_over: HandOver | None = None) -> list[Row]:
    work = case.work
    row = blank_row(case, device)
    needed = work.bytes + work.temporary_bytes
    if needed > memory_bytes(device) * (0.5 if device.type == "cpu" else 0.75):
        return [row | {"status": "skipped", "note": f"it needs {needed >> 20} MiB"}]
    if device.type == "cuda":
        torch.cuda.empty_cache()
    try:
        measurements = time_peers(peers_for(work, make_sets(work, device)), device, hand_over)
        return [conclude(row, work, measurement) for measurement in measurements]
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        status = "refused" if "not implemented for" in reason else "failed"
        return [row | {"status": status, "note": reason}]
