import re

import pytest
from support import ROOT, run_code, run_python

EXAMPLES = ["attention_gemm", "blocksparse", "elementwise", "k_cross_mm"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(device, name):
    assert "matches NumPy" in run_python(ROOT / f"docs/examples/{name}.py", PORTILE_DEVICE=device)


def test_the_manuals_first_program():
    manual = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    code, output = re.search(r"```python\n(.*?)```.*?```text\n(.*?)```", manual, re.S).groups()
    assert run_code(code, PORTILE_DEVICE="cpu") == output
