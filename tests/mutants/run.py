"""Breaks a copy of lib/ in one way at a time, and reports any break that no test notices.

Usage: run.py FOLDER [TEXT]
The copies are built in FOLDER. TEXT picks the mutants whose description contains it.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple, Optional

# The deterministic programs come first, as they fail without having to wait.
QUEUE_TESTS = "model interleavings order look change descriptor faults take life_cycle loop".split()
LOOP_TESTS = "watch loop faults".split()
WORKERS = 2
# A mutant may hang, or allocate without end.
LIMITS = ["timeout", "--signal=KILL", "90", "prlimit", "--core=0", f"--as={3 << 30}"]

# Every statement of these kinds is dropped in turn, wherever in lib/ it stands.
DROPPED = re.compile(
    r"^ +(queue->unsettled = true|(dq_note_\w+|dq_settle|set_thresholds|dq_timer_acknowledge"
    r"|dq_waiters_(cover|interrupt)|rouse|pthread_cond_signal|pthread_testcancel|dq_heap_mark"
    r"|dq_heap_repair)\(.*\));$", re.MULTILINE)


class Mutant(NamedTuple):
    description: str
    path: Path
    source: str


def replace(path: Path, match: re.Match[str], new: str) -> Mutant:
    source = match.string
    line = source.count("\n", 0, match.start()) + 1
    old = " ".join(match[0].split())
    return Mutant(f"{path}:{line}: {old} => {new}", path,
                  source[:match.start()] + new + source[match.end():])


def mutants() -> Iterator[Mutant]:
    for path in sorted(Path("lib").glob("*/*.[ch]")):
        for match in DROPPED.finditer(path.read_text()):
            yield replace(path, match, ";")
    for line in Path(__file__).with_name("edits.txt").read_text().splitlines():
        if line.startswith("lib/"):
            path = Path(line)
        elif line and not line.startswith("#"):
            old, new = line.split(" => ")
            found = list(re.finditer(r"\s+".join(map(re.escape, old.split())), path.read_text()))
            if not found:
                sys.exit(f"{path} no longer contains: {old}")
            yield from (replace(path, match, new) for match in found)


def first_failure(copy: Path, tests: list[str]) -> Optional[str]:
    for test in tests:
        program = f"build/tests/test_{test}"
        subprocess.run(["make", "-s", "CFLAGS=-O1 -w", program], cwd=copy, check=True,
                       stdout=subprocess.DEVNULL, env={"PATH": os.environ["PATH"]})
        result = subprocess.run([*LIMITS, program], cwd=copy, capture_output=True, text=True,
                                env={"CMOCKA_TEST_ABORT": "1"})
        if result.returncode != 0:
            started: list[str] = re.findall(r"\[ RUN +\] (\w+)", result.stdout)
            return f"{test}: {started[-1]}"
    return None


def is_killed(mutant: Mutant, copies: "SimpleQueue[Path]") -> bool:
    copy = copies.get()
    try:
        (copy / mutant.path).write_text(mutant.source)
        in_loop = re.match("loop|backend|watches", mutant.path.name)
        killer = first_failure(copy, LOOP_TESTS if in_loop else QUEUE_TESTS)
    finally:
        (copy / mutant.path).write_text(mutant.path.read_text())
        copies.put(copy)
    verdict = f"killed by {killer}" if killer else "SURVIVED"
    print(f"{mutant.description}\n    {verdict}", flush=True)
    return killer is not None


def make_copy(copy: Path) -> Path:
    shutil.rmtree(copy, ignore_errors=True)
    for folder in ("demo", "docs", "include", "lib", "tests"):
        shutil.copytree(folder, copy / folder)
    shutil.copy("Makefile", copy)
    failure = first_failure(copy, QUEUE_TESTS + ["watch"])
    if failure:
        sys.exit(f"With no mutation, {failure} fails.")
    return copy


def main() -> None:
    chosen = [one for one in mutants() if "".join(sys.argv[2:]) in one.description]
    copies: "SimpleQueue[Path]" = SimpleQueue()
    with ThreadPoolExecutor(WORKERS) as pool:
        for copy in pool.map(make_copy, [Path(sys.argv[1], str(i)) for i in range(WORKERS)]):
            copies.put(copy)
        killed = sum(pool.map(lambda mutant: is_killed(mutant, copies), chosen))
    print(f"{killed} of {len(chosen)} mutants killed")
    sys.exit(killed < len(chosen) or not chosen)


if __name__ == "__main__":
    main()
