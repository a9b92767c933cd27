# shellcheck shell=sh
# PoCL parses its 23,000 built-in functions again and again, which takes a quarter of its time.
# With only those that some kernel names, it makes the same code sooner.
# Needs tests/setup.sh.

: "${root:?must name the checkout}"

# CLBlast keeps its kernels as text.
list_words() {
    {
        find "$root/bench" "$root/cl" "$root/docs" "$root/tests" -type f \
            \( -name '*.cl' -o -name '*.[ch]' -o -name '*.py' \) -exec cat {} +
        cat "$libraries/libclblast.so.1" 2>/dev/null
    } | tr -cs 'A-Za-z0-9_' '\n' | sort -u
}

# prune_header WORDS HEADER. A declaration is one line, and has the word __ovld.
prune_header() {
    awk 'NR == FNR { named[$0]; next }
        !/^[a-z].*__ovld.*\);$/ || !match($0, /[a-z0-9_]+ ?\(/) { print; next }
        { name = substr($0, RSTART, RLENGTH); sub(/ ?\(/, "", name); if (name in named) print }' "$@"
}

list_symbols() {
    llvm-nm-15 --defined-only --just-symbol-name "$1"
}

# Prints what the symbols on standard input need of this bitcode.
keep_symbols() {
    opt-15 -passes=internalize,globaldce -internalize-public-api-file=/dev/stdin -f "$1"
}

# prune_library WORDS BITCODE. PoCL puts _cl_ before most names, and has SLEEF's functions as helpers.
prune_library() {
    list_symbols "$2" | awk 'NR == FNR { named[$0]; named["_cl_" $0]; next }
        !match($0, /^_Z[0-9]+/) { if (!/^Sleef_/) print; next }
        substr($0, RLENGTH + 1, substr($0, 3, RLENGTH - 2)) in named' "$1" - |
        # The first pass makes the helpers private, which would change how they are inlined.
        keep_symbols "$2" | list_symbols - | keep_symbols "$2"
}

# prune_pocl FOLDER makes a tree of links to Debian 12's PoCL, for prepare_run. Others stay whole.
prune_pocl() (
    libraries=/usr/lib/x86_64-linux-gnu
    pocl=$libraries/libpocl.so.2.10.0
    data=share/pocl
    header=$data/include/opencl-c.h
    export LC_ALL=C
    [ ! -f $pocl ] || provide "" llvm-15
    if [ ! -f $pocl ] || ! has_command opt-15; then
        rm -rf "$1"
        exit
    fi

    mkdir -p "$1" && cd "$1" || exit
    list_words >words
    prune_header words /usr/$header >pruned
    [ ! -d lib ] || ! cmp -s pruned $header || exit 0
    rm -rf lib share
    mkdir share
    cp -rs /usr/$data share/
    mv pruned $header
    for library in "$data"/kernel-*-avx2.bc "$data"/kernel-*-avx512.bc; do
        prune_library words "/usr/$library" >pruned
        mv pruned "$library"
    done
    # It looks for its data two folders above itself, and for its devices beside itself.
    mkdir -p lib/links
    ln -s $pocl $libraries/pocl lib/links/
)
