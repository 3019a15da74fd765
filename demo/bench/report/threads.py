"""The section on timers in connections, beside other libraries' on one thread and on two."""

import math
from collections.abc import Callable

from measure import JDK, Sample, figure, in_turn, median, progress, ratio, run, table

# Each peer's words and command.
PEERS = {
    "runner": ("Timers, `delayq_run_timers`", ("./threads", "runner")),
    "epoll": ("Timers, an epoll thread", ("./threads", "epoll")),
    "items": ("Items, a taker", ("./threads", "items")),
    "pool": ("Items, a queue for each thread", ("./threads", "pool")),
    "go": ("Go", ("./threads-go",)),
    "libevent": ("libevent with pthreads", ("./threads", "libevent")),
    "asio": ("Asio", ("./threads", "asio")),
    "java": ("Java's `ScheduledThreadPoolExecutor`", (*JDK, "stpe")),
    "libev": ("libev, with no lock", ("./threads", "libev")),
    "wheel": ("A wheel, with no lock", ("./threads", "wheel")),
}
# These decide the ratios, and so run in every round. The rest run in the first.
CLOSE = ("runner", "epoll", "go")
UNLOCKED = ("libev", "wheel")
# Each column's heading, timers and threads.
COLUMNS = {
    "1,000": (1_000, 1),
    "A million": (1_000_000, 1),
    "1,000, two threads": (1_000, 2),
    "A million, two threads": (1_000_000, 2),
}
ROUNDS = 7

Cell = tuple[object, ...]


def can_run(peer: str, cell: Cell) -> bool:
    if peer == "java":
        return cell[0] in ("random", "oldest", "lateness")
    return peer not in UNLOCKED or cell == ("steady",) or cell[2:] == (1,)


def run_peers(turn: int, cell: Cell) -> Sample:
    names = [name for name in (CLOSE if turn else PEERS) if can_run(name, cell)]
    return {name: run(*PEERS[name][1], *cell)["p50" if cell == ("lateness",) else "ns"]
            for name in in_turn(names, turn)}


def print_table(name: str, title: str, columns: dict[str, list[Cell]],
                results: dict[Cell, list[Sample]]) -> None:
    def row(words: str, value: Callable[[list[Sample]], float], decimals: int) -> list[str]:
        return [words, *(" / ".join(figure(value(results[cell]), decimals) for cell in cells)
                         .replace("n/a / n/a", "n/a").replace("n/a", "")
                         for cells in columns.values())]

    def times(peer: str) -> list[str]:
        return row(PEERS[peer][0],
                   lambda rounds: median(one.get(peer, math.nan) for one in rounds), 0)

    def over_go(peer: str) -> list[str]:
        return row(f"**{PEERS[peer][0]}, × Go**", lambda rounds: ratio(rounds, "go", peer), 2)

    rows = [times(peer) for peer in PEERS] + [over_go("runner"), over_go("epoll")]
    table(name, [title, *columns], (one for one in rows if any(one[1:])))


def threads() -> None:
    restarts: dict[str, list[Cell]] = {
        heading: [("restart", *load)] for heading, load in COLUMNS.items()}
    restarts["Steady state"] = [("steady",)]
    stops: dict[str, list[Cell]] = {
        heading: [("random", *load), ("oldest", *load)] for heading, load in COLUMNS.items()}
    stops["Median lateness, µs"] = [("lateness",)]
    results: dict[Cell, list[Sample]] = {
        cell: [] for cells in (*restarts.values(), *stops.values()) for cell in cells}
    for turn in range(ROUNDS):
        progress(f"threads, round {turn + 1} of {ROUNDS}")
        for cell, rounds in results.items():
            rounds.append(run_peers(turn, cell))
    print_table("restart", "A restart, ns", restarts, results)
    print_table("stop", "A stop and a start, ns", stops, results)
