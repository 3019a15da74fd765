#!/bin/sh
# `make demo`: a few lines on time, then a production trace on each backend. Usage: tour.sh DELAYCAT
set -eu
delaycat=$1
here=$(dirname "$0")
trace=$here/llm-requests.txt
speed=120

echo "$ delaycat $here/tea.txt"
"$delaycat" "$here/tea.txt"

sorted=$(grep -v '^#' "$trace" | LC_ALL=C sort -s -n -k1,1 | cut -d' ' -f2-)
for backend in io_uring epoll take; do
    printf '\n$ delaycat --backend %s --speed %s --stats %s\n' "$backend" "$speed" "$trace"
    if [ "$backend" = io_uring ] && ! "$delaycat" --backend io_uring /dev/null; then
        echo "io_uring is forbidden here or was not built in, so it is skipped."
        continue
    fi
    replayed=$("$delaycat" --backend "$backend" --speed "$speed" --stats "$trace")
    if [ "$replayed" != "$sorted" ]; then
        echo "The output is not the stable sort of the trace." >&2
        exit 1
    fi
    echo "The output equals the stable sort of the trace."
done
