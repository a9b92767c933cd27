import os
import subprocess
import sys

import pytest
from support import ROOT

pytest.importorskip("torch")


def test_two_ranks_match_one_process(device, tmp_path):
    # The ranks meet through a file, so nothing listens beyond the loopback interface.
    environment = os.environ | {"PORTILE_DEVICE": device, "GLOO_SOCKET_IFNAME": "lo"}
    example = [sys.executable, ROOT / "docs/examples/distributed.py"]
    ranks = [
        subprocess.Popen(
            [*example, f"file://{tmp_path}/store?rank={rank}&world_size=2"],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in range(2)
    ]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in ranks]
    finally:
        for process in ranks:
            process.kill()
    assert [process.returncode for process in ranks] == [0, 0], outputs
    assert "Rank 0 of 2, with keys 0 to 2048, matches one process" in outputs[0]
    assert "Rank 1 of 2, with keys 2049 to 4098, matches one process" in outputs[1]
