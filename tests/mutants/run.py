"""Breaks lib/ or a C++ header in one way at a time, and reports any break that no test notices."""

import argparse
import hashlib
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

from generate import Mutant, Source, generate
from generate_cpp import CppSource
from suite_c import CSuite
from suite_cpp import CppSuite
from trial import Suite, Verdict, copy_sources, judge

ASSERTIONS = Path("lib/queue/checks.c")
HARMLESS = Path(__file__).with_name("harmless.txt")
WRITTEN = Path(__file__).with_name("written.txt")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to build the copies")
    parser.add_argument("--one-in", type=int, default=1, metavar="N", help="try about one in N")
    parser.add_argument("--cpp-one-in", type=int, metavar="N", help="another N for the C++ headers")
    parser.add_argument("--seed", default="", help="picks another sample")
    parser.add_argument("--match", default="", metavar="REGEX",
                        help="only mutants whose folder or name has this")
    parser.add_argument("--harmless", action="store_true",
                        help="try those recorded as harmless, and fail if a test kills one")
    parser.add_argument("--list", action="store_true", help="print the names and try none")
    parser.add_argument("--workers", type=int, default=2)
    return parser.parse_args()


def records_of(file: Path) -> Iterator[str]:
    """The lines of a list. Each paragraph must start with its reason, as a comment."""
    for paragraph in file.read_text().strip().split("\n\n"):
        if not paragraph.startswith("#"):
            sys.exit(f"{file} gives no reason for: {paragraph}")
        yield from (line for line in paragraph.splitlines() if not line.startswith("#"))


def written_mutants(sources: list[Source], stale: list[str]) -> Iterator[Mutant]:
    for record in records_of(WRITTEN):
        parts = re.fullmatch(r"(\S+) (\S+): «(.*)→(.*)»", record)
        found = [mutant for source in sources if parts and source.path.name == parts[1]
                 for mutant in source.written(parts[2], parts[3], parts[4])]
        if not found:
            stale.append(f"{WRITTEN.name}: {record}")
        yield from found


def harmless_among(mutants: list[Mutant], stale: list[str]) -> set[Mutant]:
    harmless: set[Mutant] = set()
    for record in records_of(HARMLESS):
        pattern = re.compile(".*".join(map(re.escape, record.split("…"))))
        found = {mutant for mutant in mutants if pattern.fullmatch(mutant.name)}
        harmless |= found
        if not found:
            stale.append(f"{HARMLESS.name}: {record}")
    return harmless


def is_sampled(mutant: Mutant, options: argparse.Namespace) -> bool:
    """By its own name alone, so that no edit elsewhere brings it into the sample."""
    digest = hashlib.sha256(f"{options.seed}{mutant.name}".encode()).digest()
    one_in = (mutant.path.suffix == ".hpp" and options.cpp_one_in) or options.one_in
    return bool(int.from_bytes(digest, "big") % one_in == 0)


def choose(options: argparse.Namespace) -> list[Mutant]:
    sources = [Source(path) for path in sorted(Path("lib").rglob("*.[ch]")) if path != ASSERTIONS]
    sources += [CppSource(path) for path in sorted(Path("include").rglob("*.hpp"))]
    generated = [mutant for source in sources for mutant in generate(source)]
    stale: list[str] = []
    harmless = harmless_among(generated, stale)
    written = list(written_mutants(sources, stale))
    # Whoever works on one file need not mend the records of the others first.
    if stale and not options.match:
        sys.exit("\n".join(["These lines name no mutant:", *stale]))
    print(f"{len(generated)} mutants generated, {len(harmless)} of them recorded as harmless")
    chosen = [mutant for mutant in generated
              if is_sampled(mutant, options) and (mutant in harmless) == options.harmless]
    if not options.harmless:
        chosen += written
    return [mutant for mutant in chosen
            if re.search(options.match, f"{mutant.path.parent}/{mutant.name}")]


def judge_all(mutants: list[Mutant], options: argparse.Namespace) -> Counter[Verdict]:
    baseline = options.folder / "baseline"
    copy_sources(baseline)
    suites: dict[str, Suite] = {}
    if any(mutant.path.parts[0] == "lib" for mutant in mutants):
        suites["lib"] = suite = CSuite(baseline)
        if not suite.has_io_uring:
            print("io_uring is not available, so its backend's mutants are left out")
            mutants = [mutant for mutant in mutants if "uring" not in mutant.path.name]
    if any(mutant.path.parts[0] == "include" for mutant in mutants):
        suites["include"] = CppSuite(baseline)
    copies: "SimpleQueue[Path]" = SimpleQueue()
    for number in range(options.workers):
        folder = options.folder / str(number)
        shutil.rmtree(folder, ignore_errors=True)
        copies.put(shutil.copytree(baseline, folder, ignore=shutil.ignore_patterns("*.gch")))

    def judge_in_a_copy(mutant: Mutant) -> Verdict:
        folder = copies.get()
        try:
            verdict, killer = judge(suites[mutant.path.parts[0]], folder, mutant)
        finally:
            copies.put(folder)
        outcome = f"{verdict.value}: {killer}" if killer else verdict.value
        print(f"{mutant.name}\n    {mutant.path}:{mutant.line}: {outcome}", flush=True)
        return verdict

    with ThreadPoolExecutor(options.workers) as pool:
        return Counter(pool.map(judge_in_a_copy, mutants))


def main() -> None:
    options = parse_options()
    mutants = choose(options)
    if not mutants:
        sys.exit("No mutant was chosen.")
    if options.list:
        print("\n".join(mutant.name for mutant in mutants))
        return
    counts = judge_all(mutants, options)
    print(", ".join(f"{counts[verdict]} {verdict.value.lower()}" for verdict in Verdict))
    if options.harmless and counts[Verdict.KILLED]:
        sys.exit(f"Take those that were killed out of {HARMLESS}.")
    if not options.harmless and counts[Verdict.SURVIVED]:
        sys.exit(f"For each survivor add a test, delete the code, or give a reason in {HARMLESS}.")


if __name__ == "__main__":
    main()
