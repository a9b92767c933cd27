# shellcheck shell=sh
# What bench/run, tests/run and .ci/run share: packages, the build and the run's environment.
# The caller sets $root to the checkout. Messages go to standard error, to keep JSON clean.

: "${root:?must name the checkout}"
may_install=true

say() {
    printf '%s\n' "$*" >&2
}

fail() {
    say "error: $*"
    exit 2
}

has_command() {
    command -v "$1" >/dev/null 2>&1
}

has_header() {
    # shellcheck disable=SC2086 # both may hold several words
    printf '#include <%s>\n' "$1" | ${CC:-cc} ${CPPFLAGS:-} ${CFLAGS:-} -E - >/dev/null 2>&1
}

has_library() (
    env PATH="$PATH:/sbin:/usr/sbin" ldconfig -p 2>/dev/null | grep -qF "$1 " && exit 0
    IFS=:
    for folder in ${LD_LIBRARY_PATH:-} /usr/lib /usr/local/lib; do
        [ -e "$folder/$1" ] && exit 0
    done
    exit 1
)

# Whether the OpenCL loader knows a driver whose library matches the pattern.
has_driver() {
    {
        echo "${OCL_ICD_FILENAMES:-}"
        cat "${OCL_ICD_VENDORS:-/etc/OpenCL/vendors}"/*.icd
    } 2>/dev/null | grep -qi "$1"
}

# Takes a Debian package, and looks for what it provides, however that was installed.
is_present() {
    case $1 in
    gcc) ${CC:-cc} --version >/dev/null 2>&1 ;;
    g++) has_command c++ ;;
    libc6-dev) has_header pthread.h ;;
    ninja-build) has_command ninja ;;
    opencl-c-headers) has_header CL/cl.h ;;
    ocl-icd-libopencl1) has_library libOpenCL.so.1 ;;
    # Installing this alone doesn't refresh the loader's cache, so ask the compiler too.
    ocl-icd-opencl-dev) has_library libOpenCL.so || [ -f "$(${CC:-cc} -print-file-name=libOpenCL.so)" ] ;;
    pocl-opencl-icd) has_driver pocl ;;
    mesa-opencl-icd) has_library libRusticlOpenCL.so.1 ;;
    intel-opencl-icd) has_command ocloc ;;
    check) has_header check.h ;;
    libclblast1) has_library libclblast.so.1 ;;
    libclang-rt-19-dev) [ -d "$(clang-19 -print-resource-dir 2>/dev/null)/lib/linux" ] ;;
    libopenblas0) has_library libopenblas.so.0 ;;
    libjansson-dev) has_header jansson.h ;;
    abigail-tools) has_command abidiff ;;
    llvm-15) has_command opt-15 ;;
    qemu-user) has_command qemu-aarch64 ;;
    gcc-aarch64-linux-gnu) has_command aarch64-linux-gnu-gcc ;;
    gcc-mingw-w64-x86-64-win32) has_command x86_64-w64-mingw32-gcc ;;
    wine64) has_command wine && wine --version >/dev/null 2>&1 ;;
    libc6-dev-arm64-cross) [ -e /usr/aarch64-linux-gnu/lib/libc.so ] ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    python3-dev) [ -f "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ] ;;
    *) has_command "$1" ;;
    esac
}

# The usual name on Fedora, Arch and Alpine.
name_elsewhere() {
    case $1 in
    g++) echo "a C++ compiler" ;;
    libc6-dev) echo "the C library's headers" ;;
    ninja-build) echo ninja ;;
    opencl-c-headers) echo opencl-headers ;;
    ocl-icd-libopencl1) echo ocl-icd ;;
    ocl-icd-opencl-dev) echo "ocl-icd's development files" ;;
    pocl-opencl-icd) echo pocl ;;
    mesa-opencl-icd) echo "Mesa's rusticl" ;;
    check) echo "check, with its headers" ;;
    libclblast1) echo clblast ;;
    libopenblas0) echo openblas ;;
    libjansson-dev) echo "jansson, with its header" ;;
    gcc-mingw-w64-x86-64-win32) echo "mingw-w64's GCC for x86-64" ;;
    python3-venv) echo "Python's venv module" ;;
    python3-dev) echo "Python's headers" ;;
    *) echo "$1" ;;
    esac
}

is_debian() {
    has_command apt-get && has_command dpkg-query
}

# Prints the missing ones, each after a space.
missing_among() {
    for package; do
        is_present "$package" || printf ' %s' "$package"
    done
}

describe_packages() {
    if is_debian; then
        echo "$*"
    else
        for package; do name_elsewhere "$package"; done | paste -s -d ';' - | sed 's/;/; /g'
    fi
}

apt_install() {
    say "Installing $*"
    as_root=
    if [ "$(id -u)" -ne 0 ]; then
        has_command sudo || {
            say "That needs root, and sudo isn't installed."
            return 1
        }
        as_root=sudo
    fi
    set -- env DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends "$@"
    # Apt fails if another is running, as in another step of CI.
    in_turn="flock /var/lib/apt $as_root"
    # The package lists are absent on a fresh machine, and may be stale on any other.
    $in_turn "$@" >&2 2>/dev/null || {
        $in_turn apt-get update -q >&2 || say "Some package lists could not be updated."
        $in_turn "$@" >&2
    }
}

# provide "REQUIRED PACKAGES" "OPTIONAL PACKAGES"
# shellcheck disable=SC2086 # the lists are split on purpose
provide() {
    missing=$(missing_among $1 $2)
    [ -n "$missing" ] || return 0
    if $may_install && is_debian; then
        # An optional package that this release lacks must not hold back the required ones.
        apt_install $missing || {
            required=$(missing_among $1)
            [ -z "$required" ] || [ "$required" = "$missing" ] || apt_install $required || true
        }
    fi
    missing=$(missing_among $2)
    [ -z "$missing" ] || say "Going on without: $(describe_packages $missing)"
    missing=$(missing_among $1)
    [ -z "$missing" ] || fail "install these, then run this again: $(describe_packages $missing)"
}

# conda_install FOLDER PACKAGE... makes an environment from conda-forge.
conda_install() {
    prefix=$1
    shift
    has_command micromamba || fail "install micromamba, which fetches $*"
    say "Installing $* in $prefix"
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$@" >&2 ||
        fail "micromamba couldn't install $*"
}

# shellcheck disable=SC2034 # for the callers
{
    build_packages="gcc libc6-dev meson ninja-build opencl-c-headers"
    test_packages="$build_packages pkg-config check ocl-icd-libopencl1 ocl-icd-opencl-dev pocl-opencl-icd"
    optional_test_packages="g++ libclblast1 libopenblas0 libjansson-dev"
    emulation_packages="qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
    windows_packages="gcc-mingw-w64-x86-64-win32 wine wine64"
}

# choose_build FOLDER sets $build. $PORTILE_BUILD_DIR replaces the folder.
choose_build() {
    build=${PORTILE_BUILD_DIR:-$root/$1}
    { mkdir -p "$build" && [ -w "$build" ]; } ||
        fail "can't write to $build; set PORTILE_BUILD_DIR to a folder that you can write to"
    build=$(CDPATH='' cd -- "$build" && pwd)
}

# lend_opencl_headers NAME... puts this machine's OpenCL headers in $build/headers/NAME, for a
# compiler that must see none of its other headers.
lend_opencl_headers() {
    header=$(echo '#include <CL/cl.h>' | cc -M -DCL_TARGET_OPENCL_VERSION=120 -x c - | grep -o '[^ ]*/CL/cl\.h')
    mkdir -p "$build/headers"
    for name; do
        ln -sfn "${header%/*}" "$build/headers/$name"
    done
}

# configure FOLDER [MESON OPTION]... also sets $build.
configure() {
    choose_build "$1"
    shift
    # Meson uses ccache if it finds it, and ccache fails without a home.
    [ -w "${HOME:-}" ] || export CCACHE_DISABLE=1

    say "Building in $build"
    if [ -f "$build/build.ninja" ]; then
        # Wiping mends a folder that another Meson or another machine left.
        log=$(meson setup --reconfigure "$@" "$build" "$root" 2>&1) ||
            log=$(meson setup --wipe "$@" "$build" "$root" 2>&1)
    else
        log=$(meson setup "$@" "$build" "$root" 2>&1)
    fi || {
        say "$log"
        fail "Meson couldn't set up the build"
    }
}

compile() {
    # After a reconfiguration Ninja may ask for another, whose report would bury the progress.
    ninja -C "$build" build.ninja >/dev/null 2>&1 || true
    ninja -C "$build" "$@" >&2 || fail "the build failed"
}

# Containers often have NVIDIA's driver without the file that tells the loader about it.
register_nvidia() {
    [ -z "${OCL_ICD_VENDORS:-}" ] || return 0
    has_library libnvidia-opencl.so.1 || return 0
    ! has_driver nvidia || return 0
    say "NVIDIA's OpenCL driver is installed but not registered; registering it for this run."
    mkdir -p "$build/icd"
    rm -f "$build"/icd/*.icd
    for file in /etc/OpenCL/vendors/*.icd; do
        [ ! -f "$file" ] || cp "$file" "$build/icd/"
    done
    echo libnvidia-opencl.so.1 >"$build/icd/nvidia.icd"
    # ocl-icd obeys the first, and the CUDA toolkit's loader only the second.
    export OCL_ICD_VENDORS="$build/icd"
    export OCL_ICD_FILENAMES="libnvidia-opencl.so.1${OCL_ICD_FILENAMES:+:$OCL_ICD_FILENAMES}"
}

# use_only_driver NAME LIBRARY hides all other drivers from ocl-icd.
use_only_driver() {
    mkdir -p "$build/$1"
    echo "$2" >"$build/$1/only.icd"
    export OCL_ICD_VENDORS="$build/$1"
    unset OCL_ICD_FILENAMES
}

# PoCL shows no device unless it can write its cache, and there may be no home to hold it.
prepare_run() {
    export POCL_CACHE_DIR="${POCL_CACHE_DIR:-$build/cache/pocl}"
    export XDG_CACHE_HOME="$build/cache"
    export CUDA_CACHE_PATH="${CUDA_CACHE_PATH:-$build/cache/nvidia}"
    mkdir -p "$build/cache/pocl" "$build/cache/nvidia"
    # See pocl.sh.
    [ ! -d "$build/pocl/lib/links" ] ||
        export LD_LIBRARY_PATH="$build/pocl/lib/links${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    register_nvidia
}
