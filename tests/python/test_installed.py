from importlib import metadata
from pathlib import Path

import portile
import pytest
from support import ROOT


@pytest.fixture
def distribution():
    found = next(metadata.distributions(name="portile"), None)
    if not found or Path(found.locate_file("portile")) != Path(portile.__file__).parent:
        pytest.skip("the package under test was not installed from a wheel")
    return found


def test_the_wheel_holds_the_whole_package_and_nothing_else(distribution):
    folders = {file.parts[0] for file in distribution.files}
    assert folders == {"portile", f"portile-{portile.__version__}.dist-info"}
    sources = {path.name for path in (ROOT / "src/python/portile").glob("*.*")} - {"meson.build"}
    assert sources < {file.name for file in distribution.files}


def test_numpy_is_the_only_requirement(distribution):
    assert [line for line in distribution.requires if "extra" not in line] == ["numpy>=1.23"]
