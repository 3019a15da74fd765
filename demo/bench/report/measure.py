"""Runs programs in rounds, and prints tables. A figure that cannot be measured here is NaN."""

import math
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence

Sample = dict[str, float]

UNAVAILABLE = 77
PATIENCE = 300
JDK = ("java", "-cp", ".", "JdkPeer")
# The folder of another build of the library, to run as one more peer, or "".
BASELINE = os.environ.get("BASELINE_FOLDER", "")


def progress(words: str) -> None:
    print(f"... {words}", file=sys.stderr, flush=True)


def run(*command: object, on_baseline: bool = False) -> Sample:
    """Reads a program's "name value" lines. It may stop at something that is not available."""
    # The loader looks there before the programs' own run path.
    environment = {**os.environ, "LD_LIBRARY_PATH": BASELINE} if on_baseline else None
    done = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True,
                          timeout=PATIENCE, env=environment)
    if done.returncode != UNAVAILABLE:
        done.check_returncode()
    values = {line.split()[0]: float(line.split()[1]) for line in done.stdout.splitlines()}
    return defaultdict(lambda: math.nan, values) if done.returncode else values


def in_turn(names: Sequence[str], turn: int) -> Sequence[str]:
    """Every other round runs backwards, so that no peer always follows the same one."""
    return names[::-1] if turn % 2 else names


def median(values: Iterable[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return statistics.median(known) if known else math.nan


def middle(rounds: Iterable[Sample], name: str) -> float:
    return median(one[name] for one in rounds)


def ratio(rounds: Iterable[Sample], over: str, under: str) -> float:
    """The median of each round's own ratio, over the rounds that ran both."""
    return median(one.get(over, math.nan) / one.get(under, math.nan) for one in rounds)


def figure(value: float, decimals: int = 2, unit: str = "") -> str:
    return "n/a" if math.isnan(value) else f"{value:,.{decimals}f}{unit}"


def duration(microseconds: float) -> str:
    scale, unit = ((1e6, " s") if microseconds >= 1e6 else
                   (1e3, " ms") if microseconds >= 1e3 else (1, " µs"))
    return figure(microseconds / scale, int(microseconds < 10 * scale), unit)


def table(name: str, head: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> None:
    """The first `words` columns are text, and the rest are figures."""
    print(f"\n<!-- {name} -->\n| {' | '.join(head)} |")
    print("|" + "---|" * words + "--:|" * (len(head) - words))
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
