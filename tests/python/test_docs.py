import re

import pytest
from support import ROOT, run_code, run_python

EXAMPLES = [
    "attention_gemm",
    "blocksparse",
    "elementwise",
    "k_cross_mm",
    "paged_cache",
    "sparse_attention",
]


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(device, name):
    assert "matches NumPy" in run_python(ROOT / f"docs/examples/{name}.py", PORTILE_DEVICE=device)


def test_the_training_example(device):
    assert "loss falls" in run_python(ROOT / "docs/examples/training.py", PORTILE_DEVICE=device)


MANUAL = (ROOT / "docs/python.md").read_text(encoding="utf-8")
PROGRAMS = re.findall(r"```python\n(.*?)```.*?```text\n(.*?)```", MANUAL, re.S)


@pytest.mark.parametrize(
    ("code", "output"), PROGRAMS, ids=["first", "state", "autograd", "compile"]
)
def test_the_manuals_programs(code, output):
    if "import torch" in code:
        pytest.importorskip("torch")
    assert run_code(code, PORTILE_DEVICE="cpu") == output
