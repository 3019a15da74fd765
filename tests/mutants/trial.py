"""Puts one mutant in a copy of the project, and has a suite of tests judge it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from enum import Enum
from pathlib import Path
from typing import Optional, Protocol

from generate import Mutant

LIMITS = ["prlimit", "--core=0"]
MEMORY = f"--as={4 << 30}"
# Stop at the first failure, and fill new and freed memory with rubbish.
ENVIRONMENT = {"PATH": os.environ["PATH"], "CMOCKA_TEST_ABORT": "1", "MALLOC_PERTURB_": "165",
               "ASAN_OPTIONS": "use_sigaltstack=0:hard_rss_limit_mb=4096",
               "TSAN_OPTIONS": "halt_on_error=1:hard_rss_limit_mb=4096"}


class Verdict(Enum):
    KILLED = "killed"
    SURVIVED = "SURVIVED"
    SAME_CODE = "compiled to the same code"
    BROKEN = "did not compile"


class Suite(Protocol):
    def test(self, folder: Path, mutant: Mutant) -> tuple[Verdict, str]:
        """Judges the mutant that is in `folder`. The text says which test killed it."""


def make(folder: Path, *arguments: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(["make", "-rs", "CHECKED=all", *arguments], cwd=folder,
                          env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)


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


def run(folder: Path, program: str, seconds: float,
        sanitized: bool = False) -> tuple[Optional[str], str]:
    """Returns the test that failed or hung, if one did, and the program's output."""
    log = folder / "log"
    # A sanitizer reserves terabytes of addresses, and has a limit of its own.
    command = [*LIMITS, program] if sanitized else [*LIMITS, MEMORY, program]
    with log.open("w") as output:
        child = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=output,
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
    test = ["its start", *re.findall(r"^(?:\[ RUN +\] )?(\w+)$", text, re.MULTILINE)][-1]
    return failure and f"{Path(program).name} {failure} in {test}", text


def time_without_mutant(folder: Path, program: str, sanitized: bool = False) -> tuple[float, str]:
    """Returns how long the program ran, and its output. It must pass."""
    start = time.monotonic()
    failure, output = run(folder, program, 300, sanitized)
    if failure:
        sys.exit(f"{output}With no mutant, {failure}.")
    return time.monotonic() - start, output


def copy_sources(folder: Path) -> None:
    for part in ("demo", "docs", "include", "lib", "tests"):
        shutil.rmtree(folder / part, ignore_errors=True)
        shutil.copytree(part, folder / part)
    shutil.copy2("Makefile", folder)


def judge(suite: Suite, folder: Path, mutant: Mutant) -> tuple[Verdict, str]:
    file = folder / mutant.path
    source = file.read_text()
    file.write_text(mutant.applied_to(source))
    try:
        return suite.test(folder, mutant)
    finally:
        file.write_text(source)
