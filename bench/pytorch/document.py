"""The JSON document of `portile bench`, and a table of it."""

import json
import os
import platform
import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np
import torch
from run import Row, memory_bytes

Document = dict[str, Any]


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.*)", info.read_text(), re.M) if info.exists() else None
    return found[1] if found else platform.machine()


def choose_device(name: str | None) -> torch.device:
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    known = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    exact = "cuda:0" if name == "cuda" else name
    if exact not in known:
        raise ValueError(f"PyTorch has no device '{name}' here; it has {', '.join(known)}")
    return torch.device(exact)


def describe_device(device: torch.device) -> dict[str, Any]:
    record = {
        "name": str(device),
        "kind": "cpu",
        "description": cpu_name(),
        "driver": "",
        "units": "",
        "compute_units": torch.get_num_threads(),
        "memory_bytes": memory_bytes(device),
    }
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        record.update(kind="gpu", description=card.name, driver=f"CUDA {torch.version.cuda}")
        record.update(compute_units=card.multi_processor_count)
    return record


def cudnn_version() -> str:
    backend: Any = torch.backends.cudnn
    try:
        number = backend.version() or 0
    except RuntimeError:  # it isn't the one that PyTorch was built for
        return ""
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}" if number else ""


def new_document(device: torch.device) -> Document:
    versions = {"pytorch": str(torch.__version__)}
    if device.type == "cpu":
        versions["numpy"] = np.__version__
    elif number := cudnn_version():
        versions["cudnn"] = number
    machine = {
        "cpu": cpu_name(),
        "cpu_count": os.cpu_count(),
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
        "portile_version": "",
        "date": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "devices": [describe_device(device)],
        "peers": [
            {"name": name, "device": str(device), "status": "ok", "version": version, "note": ""}
            for name, version in versions.items()
        ],
    }
    return {"schema": 1, "machine": machine, "results": []}


def merge(portile: Document, peers: Document) -> Document:
    """Files the peers under Portile's name for the device, as its own peers are."""
    device = {"device": portile["machine"]["devices"][0]["name"]}
    portile["machine"]["peers"] += [peer | device for peer in peers["machine"]["peers"]]
    rows = portile["results"] + [row | device for row in peers["results"]]
    order = list(dict.fromkeys(row["workload"] for row in rows))
    return portile | {"results": sorted(rows, key=lambda row: order.index(row["workload"]))}


def is_timed(row: Row) -> bool:
    return row["status"] in ("ok", "inaccurate")


def time_cell(row: Row) -> str:
    if not is_timed(row):
        return str(row["status"])
    mark = "*" if row["status"] == "inaccurate" else ""
    return f"{row['ms']:.4g}{mark}"


def ratio_cell(peer: Row, ours: Row) -> str:
    if not (is_timed(peer) and is_timed(ours)):
        return "-"
    ratio = f"{peer['ms'] / ours['ms']:.2f}"
    return ratio if peer["same_work"] else f"[{ratio}]"


def format_table(document: Document) -> str:
    rows = document["results"]
    ours = [row for row in rows if row["implementation"] == "portile"]
    peers = [row for row in rows if row["implementation"] != "portile"]
    if ours:
        lines = [["workload", "shape", "precision", "Portile ms", "peer", "peer ms", "ratio"]]
        lines += [
            [
                *(own["workload"], own["shape"], own["precision"], time_cell(own)),
                *(peer["implementation"], time_cell(peer), ratio_cell(peer, own)),
            ]
            for own in ours
            for peer in peers
            if (peer["workload"], peer["size"]) == (own["workload"], own["size"])
        ]
        notes = ["A ratio is the peer's time over Portile's; [brackets] mark dense work."]
    else:
        lines = [["workload", "shape", "dtype", "peer", "ms"]]
        lines += [
            [row["workload"], row["shape"], row["dtype"], row["implementation"], time_cell(row)]
            for row in peers
        ]
        notes = ["A block-sparse workload is run as the dense operation, except by FlexAttention."]
    notes += [
        f"{'*' * is_timed(row)}{row['implementation']}, {row['workload']}: {row['note']}"
        for row in rows
        if row["status"] != "ok"
    ]
    machine = document["machine"]
    title = [device["description"] for device in machine["devices"]]
    title += [f"{peer['name']} {peer['version']}" for peer in machine["peers"]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    body = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join(["; ".join(title), "", *body, "", *notes])


def require_new_file(path: Path | None) -> None:
    if path and (path.exists() or not path.parent.is_dir()):
        raise ValueError(f"{path} must be a new file in a folder that exists")


def publish(document: Document, as_json: bool, path: Path | None) -> None:
    text = json.dumps(document, indent=1)
    print(text if as_json else format_table(document))
    if path:
        path.write_text(text + "\n")
