# The steps of .ci/run, one a line: NAME: STEPS BEFORE IT ; COMMAND
# A command runs in the checkout, and may use the functions of tests/setup.sh. Of the steps that are
# ready, the first in this list starts first, so the long ones go on top.
SHELL = .ci/step
.SHELLFLAGS = $@
BUILD = "$$PORTILE_BUILD_DIR"

# What the later steps would otherwise install for themselves, fetched while the build runs.
TOOLS = clang-19 libclang-rt-19-dev clang-format-19 clang-tidy-19 intel-opencl-icd oclgrind shellcheck cmake abigail-tools $$emulation_packages $$windows_packages

# These spend a twentieth less with a malloc that keeps more. No test of memory is among them.
MALLOC = glibc.malloc
build imitated nvidia oclgrind tidy intel amd emulated installed macos: export GLIBC_TUNABLES = $(MALLOC).hugetlb=1:$(MALLOC).tcache_count=4000:$(MALLOC).top_pad=0x1000000:$(MALLOC).mmap_threshold=0x2000000:$(MALLOC).trim_threshold=0x10000000

# The tests can do without their optional packages, but CI must not skip those cases.
packages:              ; provide "$$test_packages $$optional_test_packages python3-venv python3-dev" ""
pytorch:               ; .ci/python $(BUILD) install
build: packages        ; tests/run --werror --only-build
tools: packages        ; provide "$(TOOLS)" ""

tests: build tools     ; tests/run --no-build --list | grep -w python >/dev/null || fail "the Python tests aren't set up"; tests/run --no-build
imitated: build tools  ; .ci/vendors $(BUILD) imitated
nvidia: build tools    ; .ci/nvidia $(BUILD)
oclgrind: build tools  ; .ci/oclgrind $(BUILD)
python: build pytorch  ; .ci/python $(BUILD) test
models: python         ; .ci/python $(BUILD) models
tidy: build tools      ; .ci/lint tidy $(BUILD)
sanitized: build tools ; .ci/sanitizers $(BUILD) build
intel: build tools     ; .ci/vendors $(BUILD) intel
amd: build tools       ; .ci/vendors $(BUILD) amd
emulated: build tools  ; PORTILE_BUILD_DIR=$(BUILD)/emulated tests/emulated --native $(BUILD)/bench/portile
windows: build tools   ; .ci/systems $(BUILD) windows
threads: tests         ; .ci/sanitizers $(BUILD) threads
generated: sanitized tests ; .ci/sanitizers $(BUILD) generated
lifetimes: sanitized tests ; .ci/sanitizers $(BUILD) lifetimes
fuzz: sanitized        ; .ci/sanitizers $(BUILD) fuzz
installed: tools       ; python3 tests/installed/test_installed.py
macos: build tools     ; .ci/systems $(BUILD) macos
tidy-neon: emulated    ; .ci/lint tidy $(BUILD)/emulated/aarch64 cpu/units/neon.c
python-lint: pytorch   ; .ci/python $(BUILD) lint
format: tools          ; .ci/lint format
shellcheck: tools      ; .ci/lint shell
