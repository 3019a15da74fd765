"""Runs the benchmark's programs, and prints the Markdown tables of docs/performance.md.

Usage: report FOLDER [SECTION...]
FOLDER holds the programs. Progress goes to standard error. If $BASELINE_FOLDER holds another build
of the shared library, tables whose names end in "-baseline" compare with it.
"""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import cost
import load
import server
import store
import threads
import timers
import waiting
from measure import progress

SECTIONS = {
    "server": server.server,
    "threads": threads.threads,
    "postponed": load.postponed,
    "jobs": load.jobs,
    "steady": cost.steady,
    "cost": cost.cost,
    "bare": cost.bare,
    "guards": cost.guards,
    "lateness": waiting.lateness,
    "handoff": waiting.handoff,
    "load": load.load,
    "store": store.store,
    "timers": timers.timers,
}


def describe_machine() -> None:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {name.strip(): value.strip() for name, _, value in lines}
    processor = facts.get("model name", platform.machine())
    if "cpu family" in facts:
        processor += f" (family {facts['cpu family']}, model {facts['model']})"
    guest = " in a virtual machine" if "hypervisor" in facts.get("flags", "") else ""
    print(f"<!-- machine -->\nMeasured on {len(os.sched_getaffinity(0))} cores of {processor}"
          f"{guest}, with Linux {platform.release().partition('-')[0]}"
          f" and {' '.join(platform.libc_ver())}.", flush=True)


def main() -> None:
    wanted = sys.argv[2:] or list(SECTIONS)
    if len(sys.argv) < 2 or not SECTIONS.keys() >= set(wanted):
        sys.exit("The sections are: " + " ".join(SECTIONS))
    os.chdir(sys.argv[1])
    describe_machine()
    failed = []
    for name in wanted:
        begin = time.monotonic()
        try:
            SECTIONS[name]()
        except subprocess.SubprocessError as error:
            progress(str(error))
            failed.append(name)
        progress(f"{name} took {time.monotonic() - begin:.0f} s")
    if failed:
        sys.exit("These sections failed: " + " ".join(failed))


main()
