"""The sections on CPU for an operation. A ratio is the peer's time over delayq's."""

from collections.abc import Sequence
from statistics import geometric_mean

from measure import BASELINE, Sample, figure, in_turn, middle, progress, ratio, run, table

# Each column's heading, and the run of delayq and the peer that it compares.
Columns = dict[str, tuple[str, str]]
Cells = dict[tuple[str, int], list[Sample]]

SIZES = (1_000, 100_000, 1_000_000)
CHANGES = "cancel-random cancel-oldest postpone few-timeouts random-timeouts expire"
# These are too slow, and too far behind, to be worth a second round.
ONCE = ("libuv", "libevent")

NO_OPTIONS = {"No options, × libev": ("no-options", "libev")}
THREAD_SAFE = {"Thread-safe, × libev": ("thread-safe", "libev")}
TUNED = {"Tuned, × libev": ("tuned", "libev")}
WHEEL = {"Tuned, × wheel": ("tuned", "wheel")}
LIBEVENT = {"No options, × libevent": ("no-options", "libevent")}
ON_BASELINE = {"No options": "no-options", "Tuned": "tuned"}


def run_cell(command: Sequence[object], peers: Sequence[str], turn: int) -> Sample:
    sample = {}
    for build in in_turn(("own", "baseline") if BASELINE else ("own",), turn):
        if build == "own":
            sample.update(run(*command, *in_turn(peers, turn)))
        else:
            theirs = run(*command, *in_turn(list(ON_BASELINE.values()), turn), on_baseline=True)
            sample.update({f"baseline {name}": cost for name, cost in theirs.items()})
    return sample


def run_cells(program: str, workloads: str, columns: Columns, rounds: int) -> Cells:
    peers = list(dict.fromkeys(peer for pair in columns.values() for peer in pair))
    cells: Cells = {(workload, size): [] for workload in workloads.split() for size in SIZES}
    # A cell's rounds are far apart, so that one noisy spell cannot spoil them all.
    for turn in range(rounds):
        progress(f"{program}, round {turn + 1} of {rounds}")
        chosen = [peer for peer in peers if turn == 0 or peer not in ONCE]
        for cell, samples in cells.items():
            samples.append(run_cell((f"./{program}", *cell), chosen, turn))
    return cells


def rows_of(cells: Cells, columns: Columns) -> list[list[str]]:
    """A row is a workload, and each entry has its three sizes. The last two rows sum them up."""
    def short(value: float) -> str:
        return figure(value, 2 if value < 2 else 1 if value < 10 else 0)

    rows = []
    for workload in dict.fromkeys(workload for workload, _ in cells):
        sizes = [cells[workload, size] for size in SIZES]
        times = " / ".join(figure(middle(rounds, "no-options"), 0) for rounds in sizes)
        rows.append([workload, times]
                    + [" / ".join(short(ratio(rounds, peer, ours)) for rounds in sizes)
                       for ours, peer in columns.values()])
    ratios = [[ratio(rounds, peer, ours) for rounds in cells.values()]
              for ours, peer in columns.values()]
    return rows + [["**Geometric mean**", "", *(f"**{geometric_mean(of):.2f}**" for of in ratios)],
                   ["Lowest", "", *(figure(min(of)) for of in ratios)]]


def print_baseline(name: str, cells: Cells) -> None:
    columns = {f"{words}, × baseline": (ours, f"baseline {ours}")
               for words, ours in ON_BASELINE.items()}
    large = [rounds for (_, size), rounds in cells.items() if size >= 100_000]
    saved = [1 - geometric_mean(ratio(rounds, ours, peer) for rounds in large)
             for ours, peer in columns.values()]
    table(f"{name}-baseline", ["Workload", "No options, ns", *columns],
          rows_of(cells, columns)
          + [["CPU saved at 100,000 and over", "", *(f"{share:.0%}" for share in saved)]])


def compare_peers(name: str, program: str, workloads: str, columns: Columns, rounds: int) -> None:
    cells = run_cells(program, workloads, columns, rounds)
    table(name, ["Workload", "No options, ns", *columns], rows_of(cells, columns))
    if BASELINE:
        print_baseline(name, cells)


def steady() -> None:
    polling = {"Tuned by `delayq_poll`, × libev": ("poll", "libev")}
    compare_peers("steady", "steady", "fixed idle jittered",
                  NO_OPTIONS | LIBEVENT | TUNED | polling, 3)


def cost() -> None:
    libuv = {"No options, × libuv": ("no-options", "libuv")}
    compare_peers("cost", "cost", CHANGES,
                  NO_OPTIONS | libuv | LIBEVENT | THREAD_SAFE | TUNED | WHEEL, 3)


def bare() -> None:
    compare_peers("bare", "cost-bare", CHANGES, NO_OPTIONS | THREAD_SAFE | TUNED | WHEEL, 5)


def guards() -> None:
    compare_peers("guards", "cost-bare", "equal descending descending-future hold cache",
                  NO_OPTIONS | TUNED, 3)
