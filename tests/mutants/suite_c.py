"""Looks for a test of the library that a mutant fails."""

import sys
from collections import Counter
from pathlib import Path

from generate import Mutant
from trial import Verdict, make, run, time_without_mutant

LIBRARY = "build/libdelayq.a"
# Without -g, a mutant that changes no instruction leaves the library the same, byte for byte.
# One that reads an unset variable would fail only by chance, so it counts as not compiling.
FLAGS = ["CFLAGS=-O1 -pipe -Werror=uninitialized", "CASE_CFLAGS=-O0",
         "CPPFLAGS=-DPATIENCE_SECONDS=3"]


class CSuite:
    def __init__(self, baseline: Path) -> None:
        """Builds, tests and times the project with no mutant."""
        programs = [f"build/{path.with_suffix('')}" for part in ("store", "queue", "loop")
                    for path in sorted(Path("tests", part).glob("test_*.c"))]
        (baseline / LIBRARY).unlink(missing_ok=True)
        built = make(baseline, *FLAGS, "-j2", LIBRARY, *programs)
        if built.returncode:
            sys.exit(built.stderr)
        self.library = (baseline / LIBRARY).read_bytes()
        self.has_io_uring = True
        self.seconds: dict[str, float] = {}
        for program in programs:
            self.seconds[program], output = time_without_mutant(baseline, program)
            self.has_io_uring &= "Skipped: io_uring is not available" not in output
        self.use_the_loop = [program for program in programs
                             if b"delayq_loop_create" in (baseline / program).read_bytes()]
        self.kills: Counter[tuple[Path, str]] = Counter()

    def programs_for(self, path: Path) -> list[str]:
        """The quickest first, but for the model, the file's namesakes, and its mutants' killers."""
        def cost(program: str) -> float:
            odds = (10 if program.endswith("model") else 1) + 4 * self.kills[path, program]
            odds += (f"/{path.parent.name}/" in program) + 4 * (path.stem in Path(program).name)
            return (self.seconds[program] + 0.2) / odds
        return sorted(self.use_the_loop if "loop" in path.parts else self.seconds, key=cost)

    def test(self, folder: Path, mutant: Mutant) -> tuple[Verdict, str]:
        if make(folder, *FLAGS, LIBRARY).returncode:
            return Verdict.BROKEN, ""
        if (folder / LIBRARY).read_bytes() == self.library:
            return Verdict.SAME_CODE, ""
        for program in self.programs_for(mutant.path):
            if make(folder, *FLAGS, program).returncode:
                return Verdict.BROKEN, ""
            failure, _ = run(folder, program, 5 + 4 * self.seconds[program])
            if failure:
                self.kills[mutant.path, program] += 1
                return Verdict.KILLED, failure
        return Verdict.SURVIVED, ""
