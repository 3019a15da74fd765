"""Builds a copy of the project with one mutant in it, and looks for a test that fails."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from enum import Enum
from pathlib import Path
from typing import Optional

from generate import Mutant

LIBRARY = "build/libdelayq.a"
# Without -g, a mutant that changes no instruction leaves the library the same, byte for byte.
# One that reads an unset variable would fail only by chance, so it counts as not compiling.
MAKE = ["make", "-rs", "CHECKED=all", "CFLAGS=-O1 -pipe -Werror=uninitialized",
        "CPPFLAGS=-DPATIENCE_SECONDS=3"]
LIMITS = ["prlimit", "--core=0", f"--as={4 << 30}"]
# Stop at the first failure, and fill new and freed memory with rubbish.
ENVIRONMENT = {"PATH": os.environ["PATH"], "CMOCKA_TEST_ABORT": "1", "MALLOC_PERTURB_": "165"}


class Verdict(Enum):
    KILLED = "killed"
    SURVIVED = "SURVIVED"
    SAME_CODE = "compiled to the same code"
    BROKEN = "did not compile"


def make(folder: Path, *arguments: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([*MAKE, *arguments], cwd=folder, env={"PATH": os.environ["PATH"]},
                          capture_output=True, text=True)


def ends_within(child: "subprocess.Popen[bytes]", seconds: float) -> bool:
    """Time spent waiting for a processor does not count, or a busy machine would kill mutants."""
    start = time.monotonic()
    while True:
        try:
            child.wait(0.5)
            return True
        except subprocess.TimeoutExpired:
            waited = int(Path(f"/proc/{child.pid}/schedstat").read_text().split()[1]) / 1e9
            if time.monotonic() - start - waited > seconds:
                return False


def run(folder: Path, program: str, seconds: float) -> tuple[Optional[str], str]:
    """Returns the test that failed or hung, if one did, and the program's output."""
    log = folder / "log"
    with log.open("w") as output:
        child = subprocess.Popen([*LIMITS, program], cwd=folder, env=ENVIRONMENT, stdout=output,
                                 stderr=output, process_group=0)
    try:
        failure = "hangs" if not ends_within(child, seconds) else None
        if child.returncode:
            failure = "fails"
    finally:
        try:
            os.killpg(child.pid, signal.SIGKILL)  # With any children that a test forked.
        except ProcessLookupError:
            pass
        child.wait()
    text = log.read_text(errors="replace")
    test = ["its start", *re.findall(r"\[ RUN +\] (\w+)", text)][-1]
    return failure and f"{Path(program).name} {failure} in {test}", text


class Baseline:
    """The project with no mutant: built, tested and timed in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for part in ("demo", "docs", "include", "lib", "tests"):
            shutil.rmtree(folder / part, ignore_errors=True)
            shutil.copytree(part, folder / part)
        shutil.copy2("Makefile", folder)
        programs = [f"build/{path.with_suffix('')}" for part in ("store", "queue", "loop")
                    for path in sorted(Path("tests", part).glob("test_*.c"))]
        (folder / LIBRARY).unlink(missing_ok=True)
        built = make(folder, "-j2", LIBRARY, *programs)
        if built.returncode:
            sys.exit(built.stderr)
        self.library = (folder / LIBRARY).read_bytes()
        self.has_io_uring = True
        self.seconds = {program: self.time(program) for program in programs}
        self.use_the_loop = [program for program in programs
                             if b"delayq_loop_create" in (folder / program).read_bytes()]
        self.kills: Counter[tuple[Path, str]] = Counter()

    def time(self, program: str) -> float:
        start = time.monotonic()
        failure, output = run(self.folder, program, 300)
        if failure:
            sys.exit(f"{output}With no mutant, {failure}.")
        self.has_io_uring &= "Skipped: io_uring is not available" not in output
        return time.monotonic() - start

    def programs_for(self, path: Path) -> list[str]:
        """The quickest first, but for the model and those that killed this file's mutants."""
        def cost(program: str) -> float:
            odds = (10 if program.endswith("model") else 1) + 4 * self.kills[path, program]
            return (self.seconds[program] + 0.2) / odds
        return sorted(self.use_the_loop if "loop" in path.parts else self.seconds, key=cost)


class Copy:
    """A built copy of the baseline, which tries one mutant at a time."""

    def __init__(self, baseline: Baseline, folder: Path) -> None:
        self.baseline = baseline
        self.folder = folder
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(baseline.folder, folder)

    def judge(self, mutant: Mutant) -> tuple[Verdict, str]:
        """The text says which test killed it."""
        file = self.folder / mutant.path
        source = file.read_text()
        file.write_text(mutant.applied_to(source))
        try:
            return self.test(mutant.path)
        finally:
            file.write_text(source)

    def test(self, path: Path) -> tuple[Verdict, str]:
        if make(self.folder, LIBRARY).returncode:
            return Verdict.BROKEN, ""
        if (self.folder / LIBRARY).read_bytes() == self.baseline.library:
            return Verdict.SAME_CODE, ""
        for program in self.baseline.programs_for(path):
            if make(self.folder, program).returncode:
                return Verdict.BROKEN, ""
            failure, _ = run(self.folder, program, 5 + 4 * self.baseline.seconds[program])
            if failure:
                self.baseline.kills[path, program] += 1
                return Verdict.KILLED, failure
        return Verdict.SURVIVED, ""
