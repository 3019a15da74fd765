"""The section on thread-safe peers. A ratio is the peer's time over delayq's."""

from collections.abc import Callable

from measure import JDK, Sample, figure, in_turn, middle, progress, ratio, run, table

# Each peer's words and command.
PEERS = {
    "taker": ("delayq, a taker", ("./threads", "taker")),
    "epoll": ("delayq, an epoll thread", ("./threads", "epoll")),
    "pool": ("delayq, a queue for each thread", ("./threads", "pool")),
    "go": ("Go, `Stop` and `Reset`", ("./threads-go",)),
    "libevent": ("libevent with pthreads", ("./threads", "libevent")),
    "java": ("Java's `ScheduledThreadPoolExecutor`", (*JDK, "stpe")),
}
RIVALS = ("go", "libevent", "java")
ORDERS = ("random", "oldest")
# Each column's heading, items pending and threads.
COLUMNS = {
    "1,000 pending": (1_000, 1),
    "A million": (1_000_000, 1),
    "1,000, two threads": (1_000, 2),
    "A million, two threads": (1_000_000, 2),
}
ROUNDS = 3

Cell = tuple[str, int, int]


def run_peers(turn: int, measure: str, *arguments: object) -> Sample:
    """Java is slow to start, and makes rounds of its own."""
    names = [name for name in PEERS if turn == 0 or name != "java"]
    return {name: run(*PEERS[name][1], *arguments)[measure] for name in in_turn(names, turn)}


def typical(rounds: list[Sample], peer: str) -> float:
    return middle((one for one in rounds if peer in one), peer)


def entries(show: Callable[[Cell], str], least_threads: int = 1) -> list[str]:
    return [" / ".join(show((order, size, count)) for order in ORDERS)
            if count >= least_threads else "" for size, count in COLUMNS.values()]


def print_ratios(cells: dict[Cell, list[Sample]]) -> None:
    def over_fastest(ours: str) -> list[str]:
        def show(cell: Cell) -> str:
            fastest = min(RIVALS, key=lambda rival: typical(cells[cell], rival))
            return figure(ratio(cells[cell], fastest, ours))
        return entries(show)

    def scaling(cell: Cell) -> str:
        alone = cells[cell[0], cell[1], 1]
        return figure(ratio(({"one": one["pool"], "two": two["pool"]}
                             for one, two in zip(alone, cells[cell])), "one", "two"))

    table("threads-ratios", ["delayq's speed", *COLUMNS], [
        ["A taker, × the fastest peer", *over_fastest("taker")],
        ["An epoll thread, × the fastest peer", *over_fastest("epoll")],
        ["A queue for each thread, × Go",
         *entries(lambda cell: figure(ratio(cells[cell], "go", "pool")))],
        ["The same, × its speed with one thread", *entries(scaling, least_threads=2)],
    ])


def threads() -> None:
    cells: dict[Cell, list[Sample]] = {
        (order, *column): [] for order in ORDERS for column in sorted(COLUMNS.values())}
    lateness = []
    for turn in range(ROUNDS):
        progress(f"threads, round {turn + 1} of {ROUNDS}")
        for cell, rounds in cells.items():
            rounds.append(run_peers(turn, "ns", *cell))
        lateness.append(run_peers(turn, "p50", "lateness"))

    def times(peer: str) -> list[str]:
        return entries(lambda cell: figure(typical(cells[cell], peer), 0))

    table("threads", ["Nanoseconds", *COLUMNS, "Median lateness, µs"],
          ([words, *times(peer), figure(typical(lateness, peer), 0)]
           for peer, (words, _) in PEERS.items()))
    print_ratios(cells)
