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
# The runs of delayq that are repeated on the baseline, with their words.
ON_BASELINE = {"no-options": "No options", "tuned": "Tuned"}


def run_cell(command: Sequence[object], peers: Sequence[str], turn: int) -> Sample:
    sample = {}
    for build in in_turn(("own", "baseline") if BASELINE else ("own",), turn):
        if build == "own":
            sample.update(run(*command, *in_turn(peers, turn)))
        else:
            both = [peer for peer in peers if peer in ON_BASELINE]
            theirs = run(*command, *in_turn(both, turn), on_baseline=True)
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


def print_cells(name: str, cells: Cells, columns: Columns, *more: list[str]) -> None:
    """A row is a workload, and each entry has its three sizes."""
    def short(value: float) -> str:
        return figure(value, 2 if value < 2 else 1 if value < 10 else 0)

    first, _ = next(iter(columns.values()))
    rows = []
    for workload in dict.fromkeys(workload for workload, _ in cells):
        sizes = [cells[workload, size] for size in SIZES]
        rows.append([workload, " / ".join(figure(middle(rounds, first), 0) for rounds in sizes)]
                    + [" / ".join(short(ratio(rounds, peer, ours)) for rounds in sizes)
                       for ours, peer in columns.values()])
    ratios = [[ratio(rounds, peer, ours) for rounds in cells.values()]
              for ours, peer in columns.values()]
    rows.append(["**Geometric mean**", "", *(f"**{geometric_mean(of):.2f}**" for of in ratios)])
    rows.append(["Lowest", "", *(figure(min(of)) for of in ratios)])
    table(name, ["Workload", f"{ON_BASELINE[first]}, ns", *columns], [*rows, *more])


def print_baseline(name: str, cells: Cells, own_columns: Columns) -> None:
    columns = {f"{ON_BASELINE[ours]}, × baseline": (ours, f"baseline {ours}")
               for ours, _ in own_columns.values() if ours in ON_BASELINE}
    large = [rounds for (_, size), rounds in cells.items() if size >= 100_000]
    saved = [1 - geometric_mean(ratio(rounds, ours, peer) for rounds in large)
             for ours, peer in columns.values()]
    print_cells(f"{name}-baseline", cells, columns,
                ["CPU saved at 100,000 and over", "", *(f"{share:.0%}" for share in saved)])


def compare_peers(name: str, program: str, workloads: str, columns: Columns, rounds: int) -> None:
    cells = run_cells(program, workloads, columns, rounds)
    print_cells(name, cells, columns)
    if BASELINE:
        print_baseline(name, cells, columns)


def steady() -> None:
    libevent = {"No options, × libevent": ("no-options", "libevent")}
    compare_peers("steady", "steady", "fixed idle jittered", NO_OPTIONS | libevent | TUNED, 3)


def cost() -> None:
    libuv = {"No options, × libuv": ("no-options", "libuv")}
    compare_peers("cost", "cost", CHANGES, NO_OPTIONS | libuv | THREAD_SAFE | TUNED | WHEEL, 3)


def bare() -> None:
    compare_peers("bare", "cost-bare", CHANGES, NO_OPTIONS | THREAD_SAFE | TUNED | WHEEL, 5)


def guards() -> None:
    compare_peers("guards", "cost-bare", "equal descending descending-future hold cache", TUNED, 3)
