"""Looks for a test in tests/cpp that a mutant of the C++ headers fails.

Compiling is what takes the time. So the likeliest file of tests goes first, alone, then all of
them, and only a mutant that is still alive is built with the sanitizers.
"""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from threading import Lock

from generate import Mutant
from trial import Verdict, make, run, time_without_mutant

# The flags for each folder to build in.
BUILDS = {
    "plain": "",
    "asan": "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all",
    "tsan": "-fsanitize=thread",
}
STANDARD_HEADER = re.compile(r"^#include <\w+>\n", re.MULTILINE)


def program_of(build: str) -> str:
    return f"{build}/cpp/tests-20"


class CppSuite:
    def __init__(self, baseline: Path) -> None:
        self.baseline = baseline
        texts = {path: path.read_text() for path in sorted(Path("tests/cpp").glob("*.cpp"))}
        self.tests = {path: text for path, text in texts.items() if "\nTEST(" in text}
        self.support = [path for path in texts if path not in self.tests]
        self.kills: Counter[tuple[Path, Path]] = Counter()
        self.seconds: dict[str, float] = {}
        self.baseline_lock = Lock()
        self.standard_headers = (baseline / "standard.hpp").resolve()
        self.precompile()
        self.time_limit("plain")

    def precompile(self) -> None:
        files = [*Path("include").rglob("*.hpp"), *Path("tests/cpp").glob("*pp")]
        lines = {line for path in files for line in STANDARD_HEADER.findall(path.read_text())}
        self.standard_headers.write_text("".join(sorted(lines)))
        subprocess.run(["g++", "-std=c++20", "-pthread", self.standard_headers], check=True)

    def compile(self, folder: Path, build: str,
                tests: list[Path]) -> "subprocess.CompletedProcess[str]":
        """Writes its own choice of tests over the unit that cpp.mk would make of them all."""
        unit = folder / build / "cpp/tests.cpp"
        unit.parent.mkdir(parents=True, exist_ok=True)
        unit.write_text("".join(f'#include "{path}"\n' for path in self.support + tests))
        compiler = "g++" if BUILDS[build] else f"g++ -include {self.standard_headers}"
        return make(folder, f"BUILD={build}", f"CXX={compiler}", f"CFLAGS=-pipe {BUILDS[build]}",
                    program_of(build))

    def time_limit(self, build: str) -> float:
        """The first call for each build makes sure that its tests pass with no mutant."""
        with self.baseline_lock:
            if build not in self.seconds:
                built = self.compile(self.baseline, build, list(self.tests))
                if built.returncode:
                    sys.exit(built.stderr)
                self.seconds[build], _ = time_without_mutant(self.baseline, program_of(build),
                                                             build != "plain")
            return 5 + 2 * self.seconds[build]

    def likeliest(self, mutant: Mutant) -> Path:
        """By what it has killed in that header, and by how often it names the function."""
        names = re.findall(r"\w+", mutant.name.split()[1])

        def odds(path: Path) -> float:
            mentions = sum(len(re.findall(rf"\b{name}\b", self.tests[path])) ** 0.5
                           for name in names)
            return float(mentions + self.kills[mutant.path, path]
                         + 10 * path.stem.startswith(mutant.path.stem))
        return max(self.tests, key=odds)

    def test(self, folder: Path, mutant: Mutant) -> tuple[Verdict, str]:
        """Unchanged code is no excuse here: it means that no test uses the template."""
        first = self.likeliest(mutant)
        everything = [first, *(path for path in self.tests if path != first)]
        for build, tests in [("plain", [first]), *((build, everything) for build in BUILDS)]:
            if self.compile(folder, build, tests).returncode:
                if tests == everything:
                    return Verdict.BROKEN, ""
                continue
            failure, _ = run(folder, program_of(build), self.time_limit(build), build != "plain")
            if failure:
                self.kills.update((mutant.path, path) for path, text in self.tests.items()
                                  if f"TEST({failure.split()[-1]})" in text)
                return Verdict.KILLED, f"{build} {failure}"
        return Verdict.SURVIVED, ""
