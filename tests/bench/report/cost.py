"""The sections on CPU for an operation. A ratio is the peer's time over delayq's."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import chart
from measure import Sample, figure, in_turn, middle, progress, ratio, run, table

# Each column's heading, and the run of delayq and the peer that it compares.
Columns = dict[str, tuple[str, str]]
Cells = dict[tuple[str, int], list[Sample]]

SIZES = (1_000, 100_000, 1_000_000)


def run_cells(program: str, workloads: str, columns: Columns, rounds: int,
              once: Sequence[str] = ()) -> Cells:
    """The peers named in `once` are too slow, and too far behind, to be worth more rounds."""
    peers = list(dict.fromkeys(peer for pair in columns.values() for peer in pair))
    cells: Cells = {(workload, size): [] for workload in workloads.split() for size in SIZES}
    # A cell's rounds are far apart, so that one noisy spell cannot spoil them all.
    for turn in range(rounds):
        progress(f"{program}, round {turn + 1} of {rounds}")
        chosen = [peer for peer in peers if turn == 0 or peer not in once]
        for cell, samples in cells.items():
            samples.append(run(f"./{program}", *cell, *in_turn(chosen, turn)))
    return cells


def print_cells(name: str, cells: Cells, columns: Columns, mean: bool = True) -> None:
    """A row is a workload, and each entry has its three sizes."""
    def short(value: float) -> str:
        return figure(value, 2 if value < 2 else 1 if value < 10 else 0)

    rows = []
    for workload in dict.fromkeys(workload for workload, _ in cells):
        sizes = [cells[workload, size] for size in SIZES]
        rows.append([workload, " / ".join(figure(middle(rounds, "delayq"), 0) for rounds in sizes)]
                    + [" / ".join(short(ratio(rounds, peer, ours)) for rounds in sizes)
                       for ours, peer in columns.values()])
    if mean:
        means = [geometric_mean(ratio(rounds, peer, ours) for rounds in cells.values())
                 for ours, peer in columns.values()]
        rows.append(["**Geometric mean**", ""] + [f"**{value:.2f}**" for value in means])
    table(name, ["Workload", "delayq's ns", *columns], rows)


def steady() -> None:
    columns = {
        "× libev": ("delayq", "libev"),
        "× libevent": ("delayq", "libevent"),
        "By `delayq_poll`, × libev": ("poll", "libev"),
    }
    print_cells("steady", run_cells("steady", "fixed idle jittered", columns, 3), columns)


def cost() -> None:
    columns = {
        "× libev": ("delayq", "libev"),
        "× libuv": ("delayq", "libuv"),
        "× libevent": ("delayq", "libevent"),
        "× wheel": ("delayq", "wheel"),
        "Thread-safe, × libev": ("thread-safe", "libev"),
        "No flags, × libev": ("no-flags", "libev"),
    }
    workloads = "cancel-random cancel-oldest postpone few-timeouts random-timeouts expire"
    cells = run_cells("cost", workloads, columns, 5, once=("libuv", "libevent"))
    print_cells("cost", cells, columns)
    Path("cost.svg").write_text(chart.draw(
        "Speed as a multiple of libev's",
        ("Single thread, lazy re-arm", "Thread-safe, lazy re-arm"),
        {f"{workload} {size:,}": (ratio(rounds, "libev", "delayq"),
                                  ratio(rounds, "libev", "thread-safe"))
         for (workload, size), rounds in cells.items()}), encoding="utf-8")


def guards() -> None:
    columns = {"× libev": ("delayq", "libev")}
    cells = run_cells("cost", "equal descending descending-future hold cache", columns, 5)
    print_cells("guards", cells, columns, mean=False)
