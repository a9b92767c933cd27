import os

import portile
import pytest
from hypothesis import HealthCheck, settings

# The user's own tuning file must not change what is tested.
os.environ["PORTILE_TUNING_FILE"] = ""
# Inductor would compile a probe for each set of vector instructions, which only its own loops use.
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "0"

# Seeded, and with no deadline, as a first call may compile a kernel.
settings.register_profile(
    "portile",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("portile")


@pytest.fixture(scope="session")
def opencl():
    """PoCL, or else any OpenCL device."""
    found = sorted(portile.devices()[1:], key=lambda entry: entry.kind != "cpu")
    if not found:
        pytest.skip("there is no OpenCL device")
    return found[0].name


@pytest.fixture(scope="session", params=["cpu", "opencl"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("opencl")
