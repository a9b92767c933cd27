# shellcheck shell=sh
# Finds or makes a Python that can build and test the package. Needs tests/setup.sh.

: "${root:?must name the checkout}" "${may_install:?must be true or false}"

can_test_package() {
    "$1" - >/dev/null 2>&1 <<'END'
import os, sys, sysconfig
import hypothesis, ml_dtypes, numpy, pytest
assert sys.version_info >= (3, 10)
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")
END
}

make_environment() {
    provide "" "python3-venv python3-dev"
    say "Installing the Python tests' packages in $1"
    python3 -m venv --clear "$1" >&2 &&
        "$1/bin/python" -m pip install --quiet --no-compile -r "$root/tests/python/requirements.txt" >&2
}

# find_python ENVIRONMENT sets $python, to nothing if the Python tests can't run.
find_python() {
    python=$1/bin/python
    ! can_test_package "$python" || return 0
    $may_install && make_environment "$1" && can_test_package "$python" && return 0
    python=$(command -v python3) && can_test_package "$python" || python=
}
