#!/bin/sh
# shellcheck disable=SC2154 # tests/distcheck sets the variables.
# What tests/distcheck expects of a build. These run in a copy of this folder.

fail() {
    echo "distcheck: $1" >&2
    exit 1
}

succeeds() {
    "$@" >log 2>&1 || { cat log >&2 && fail "this failed: $*"; }
}

# refuses OPTION COMMAND...: the command fails for want of liburing, and names the option.
refuses() {
    option=$1
    shift
    ! "$@" >log 2>&1 || fail "this did without liburing, unasked: $*"
    tr -s ' \n' ' ' <log | grep -q "liburing is missing: .*$option" ||
        { cat log >&2 && fail "this does not name $option: $*"; }
}

# works with|without PROGRAM [SHARED LIBRARY]: it runs, and has io_uring or not.
works() {
    [ "$("$2")" = "$version" ] || fail "$2 does not print $version"
    found=without
    if nm -Du "${3-$2}" | grep -q io_uring; then found=with; fi
    [ $found = "$1" ] || fail "${3-$2} was built $found io_uring"
    [ $# = 2 ] || exports_the_interface "$3"
}

exports() {
    nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }' | sort
}

# Each function of the C headers, with a version. saturate.h has only inline ones.
exports_the_interface() {
    readelf -d "$1" | grep -qF "soname: [libdelayq.so.${version%%.*}]" || fail "$1 has no soname"
    declared=$(cat delayq/include/delayq/*.h | cc -E -P -Idelayq/include - | grep -v typedef |
        grep -oE 'delayq_[a-z_]+\(' | grep -v 'times_(' | sed 's/($/@/' | sort -u)
    [ "$(exports "$1" | sed 's/@DELAYQ_.*//' | sort)" = "$declared" ] ||
        fail "$1 does not export just the headers' functions"
}

# embeds PLUGIN: it has a copy of the library that is its own.
embeds() {
    [ "$(exports "$1")" = plugin ] || fail "$1 exports $(exports "$1" | paste -sd ' ')"
    [ -e host ] || succeeds cc host.c -ldl -o host
    cp "$1" twin.so
    succeeds ./host "./$1" ./twin.so
}

# builds FOLDER with|without [SHARED LIBRARY]: the project that has just been configured there does.
builds() {
    grep -q "Found delayq $version\$" log || fail "$1 did not read the version"
    succeeds ninja -j2 -C "$1"
    works "$2" "$1/app" ${3+"$3"}
}

# pkg_cc FOLDER OPTIONS COMMAND...: runs a compiler with what pkg-config gives for the library there.
pkg_cc() {
    folder=$1 options=$2
    shift 2
    # shellcheck disable=SC2086 # There may be no option.
    PKG_CONFIG_PATH=$folder/pkgconfig pkg-config $options --cflags --libs delayq >flags
    succeeds xargs -a flags "$@" -Wl,-rpath,"$folder"
}

files_in() {
    (cd "$1" && find . ! -type d | sort)
}
