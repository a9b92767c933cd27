"""Runs one workload and gives its rows of the JSON document."""

import math
import os
import statistics
from typing import Any

import torch
from operands import make_sets
from peers import OPERATIONS
from timing import Failure, HandOver, Measurement, time_peers
from workloads import Case, Work

Row = dict[str, Any]
REFUSALS = "not implemented for", "No available kernel", "No viable backend", "No execution plans"
UNRECOGNISABLE_ERROR = 0.1


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def blank_row(case: Case, device: torch.device) -> Row:
    work, is_sparse = case.work, case.is_sparse
    dense = "product" if work.operation == "matmul" else work.operation
    note = "the same keys, contiguous" if work.is_paged else ""
    return {
        "workload": case.workload,
        "size": case.size,
        "device": str(device),
        "implementation": "pytorch",
        "operation": work.operation,
        "shape": work.shape,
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
        "note": f"other work: the dense {work.dtype} {dense}" if is_sparse else note,
    }


def conclude(row: Row, work: Work, measurement: Measurement) -> Row:
    got, exact = OPERATIONS[work.operation].sample(work, measurement.last_operands())
    error = math.sqrt((got - exact).square().sum() / exact.square().sum())
    row = row | {
        "ms": statistics.median(measurement.round_ms),
        "ms_min": min(measurement.round_ms),
        "ms_max": max(measurement.round_ms),
        "rounds": len(measurement.round_ms),
        "calls_per_round": measurement.calls,
        "rel_error": error if math.isfinite(error) else None,
    }
    bound = OPERATIONS[work.operation].bounds[work.operands[-1].dtype]
    if not error <= bound:
        row["status"] = "inaccurate" if error < UNRECOGNISABLE_ERROR else "wrong"
        notes = [f"the error is above the bound of {bound:.1e}", row["note"]]
        row["note"] = "; ".join(filter(None, notes))
    return row


def explain(row: Row, error: Exception, warnings: list[str]) -> Row:
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    if not any(words in reason for words in REFUSALS):
        return row | {"status": "failed", "note": reason}
    # scaled_dot_product_attention gives its reasons as warnings, among those of the other kernels.
    reasons = [
        text.partition(" (Triggered internally")[0]
        for text in warnings
        if "not used because" not in text and "runtime disabled" not in text
    ]
    return row | {"status": "refused", "note": " ".join(reasons) or reason}


def row_of(row: Row, work: Work, outcome: Measurement | Failure) -> Row:
    peer = outcome.peer
    row = row | {"implementation": peer.name, "kernel": peer.kernel}
    if peer.other_work:
        row |= {"same_work": False, "note": f"other work: {peer.other_work}"}
    if isinstance(outcome, Failure):
        return explain(row, outcome.error, outcome.warnings)
    return conclude(row, work, outcome)


def run_case(case: Case, device: torch.device, hand_over: HandOver | None = None) -> list[Row]:
    work = case.work
    row = blank_row(case, device)
    operation = OPERATIONS.get(work.operation)
    if not operation:
        return [row | {"status": "refused", "note": f"peers.py has no {work.operation}"}]
    needed = work.bytes + operation.temporary_bytes(work, device)
    if needed > memory_bytes(device) * (0.5 if device.type == "cpu" else 0.75):
        return [row | {"status": "skipped", "note": f"it needs {needed >> 20} MiB"}]
    try:
        if device.type == "cuda":
            torch.cuda.empty_cache()
        outcomes = time_peers(operation.peers(work, make_sets(work, device)), device, hand_over)
        return [row_of(row, work, outcome) for outcome in outcomes]
    except Exception as error:  # the other workloads' times are still wanted
        return [explain(row, error, [])]
