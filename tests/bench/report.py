"""Runs the benchmark's programs in turn, and prints Markdown tables of ratios.

Usage: report.py FOLDER [SECTION...]
FOLDER holds the programs, and receives the chart. Progress goes to standard error.
"""

import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean, median

import chart

Samples = list[dict[str, float]]

FOLDER = Path(sys.argv[1])
JDK = ("java", Path(__file__).with_name("JdkPeer.java"))
SIZES = (1_000, 100_000, 1_000_000)
HEADLINE = "cancel-random cancel-oldest postpone few-timeouts random-timeouts expire".split()
GUARDS = "hold descending equal cache descending-future".split()
# Each column's heading, and the two runs that it compares.
COLUMNS = {
    "× libev": ("delayq", "libev"),
    "× libuv": ("delayq", "libuv"),
    "× libevent": ("delayq", "libevent"),
    "Thread-safe × libev": ("thread-safe", "libev"),
    "Default × libev": ("default", "libev"),
    "Batched × libev": ("batched", "libev"),
    "By delay × libev": ("by-delay", "libev"),
}


def progress(words: str) -> None:
    print(f"... {words}", file=sys.stderr, flush=True)


def run(*command: object) -> dict[str, float]:
    output = subprocess.check_output([str(word) for word in command], text=True)
    return {line.split()[0]: float(line.split()[1]) for line in output.splitlines()}


def middle(samples: Samples, key: str) -> float:
    return median(sample[key] for sample in samples)


def table(title: str, head: str, rows: Iterable[Iterable[object]]) -> None:
    print(f"\n### {title}\n\n| {head} |\n|---|" + "--:|" * head.count("|"))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |")
    sys.stdout.flush()


def cost_table(title: str, workloads: list[str], headline: bool) -> dict[str, list[float]]:
    # The guards depend on exact deadlines, which delays do not give.
    columns = {head: pair for head, pair in COLUMNS.items() if headline or "by-delay" not in pair}
    peers = list(dict.fromkeys(peer for pair in columns.values() for peer in pair))
    ratios: dict[str, list[float]] = {}
    rows = []
    for workload in workloads:
        for size in SIZES:
            label = f"{workload} {size:,}"
            progress(label)
            # Every other round runs backwards, so that no peer always follows the same one.
            rounds = [run(FOLDER / "cost", workload, size, *peers[::(-1) ** i]) for i in range(5)]
            ratios[label] = [median(one[peer] / one[ours] for one in rounds)
                             for ours, peer in columns.values()]
            rows.append([label, f"{middle(rounds, 'delayq'):.0f}"]
                        + [f"{ratio:.2f}" for ratio in ratios[label]])
    if headline:
        rows.append(["**Geometric mean**", ""]
                    + [f"**{geometric_mean(column):.2f}**" for column in zip(*ratios.values())])
    table(title, " | ".join(["Workload, items", "delayq's ns", *columns]), rows)
    return ratios


def cost() -> None:
    ratios = cost_table("Cost per operation", HEADLINE, headline=True)
    (FOLDER / "cost.svg").write_text(chart.draw(
        "Speed as a multiple of libev's",
        ("Single thread, lazy re-arm", "Thread-safe, lazy re-arm"),
        {label: (row[0], row[3]) for label, row in ratios.items()}), encoding="utf-8")


def guards() -> None:
    cost_table("Guard workloads", GUARDS, headline=False)


def consumers() -> list[str]:
    names = "timerfd take-1 take-4 take-4-spin own-epoll loop-epoll loop-io_uring".split()
    probe = subprocess.run([FOLDER / "lateness", names[-1], "1", "1"], capture_output=True)
    if probe.returncode:
        progress("io_uring is not available, and is left out")
        names.pop()
    return names


def lateness() -> None:
    samples: dict[str, Samples] = {name: [] for name in consumers()}
    for turn in range(31):
        progress(f"lateness, round {turn + 1} of 31")
        for name in list(samples)[::(-1) ** turn]:
            samples[name].append(run(FOLDER / "lateness", name, 400, 500))
    rows = []
    for name, ours in samples.items():
        ratio = median(one["p50"] / bare["p50"] for one, bare in zip(ours, samples["timerfd"]))
        rows.append([name, f"{ratio:.2f}", f"{middle(ours, 'p50'):.1f}",
                     f"{middle(ours, 'p99'):.0f}", f"{middle(ours, 'switches'):.2f}",
                     f"{middle(ours, 'cpu'):.0f}"])
    progress("lateness, JDK")
    jdk = run(*JDK, "lateness", "dq")
    p50, p99, switches = (jdk[f"dq.lateness.{key}"] for key in ("p50", "p99", "switches"))
    rows.append(["JDK, 4 takers", f"{p50 / middle(samples['timerfd'], 'p50'):.2f}", f"{p50:.1f}",
                 f"{p99:.0f}", f"{switches:.2f}", ""])
    table("Lateness", "Consumer | p50 ÷ timerfd's | p50 µs | p99 µs | Switches an item"
          " | CPU µs an item", rows)


def handoff() -> None:
    rows = []
    for threads in (1, 2, 4):
        rounds = []
        for turn in range(5):
            progress(f"hand-off {threads}+{threads}, round {turn + 1} of 5")
            ours = middle([run(FOLDER / "handoff", threads) for _ in range(5)], "rate")
            [jdk] = run(*JDK, "handoff", "dq", threads).values()
            rounds.append({"ours": ours / 1e6, "jdk": jdk / 1e6, "ratio": ours / jdk})
        ratios = sorted(one["ratio"] for one in rounds)
        rows.append([f"{threads} + {threads}", f"{median(ratios):.2f}",
                     f"{ratios[0]:.1f}–{ratios[-1]:.1f}", f"{middle(rounds, 'ours'):.1f}",
                     f"{middle(rounds, 'jdk'):.1f}"])
    table("Hand-off", "Producers + takers | × JDK | Range | Million items/s | JDK's", rows)


def count_calls(consumer: str, items: int) -> dict[str, int]:
    log = FOLDER / "calls.txt"
    run("strace", "-fc", "-U", "name,calls", "-o", log, FOLDER / "lateness", consumer, items, 4000)
    lines = [line.split() for line in log.read_text().splitlines()]
    return {name: int(count) for name, count in lines if count.isdigit()}


def calls() -> None:
    rows = []
    for name in consumers():
        progress(f"system calls, {name}")
        # The difference between two runs leaves out starting and stopping.
        short, long = count_calls(name, 100), count_calls(name, 600)
        each = {call: (count - short.get(call, 0)) / 500 for call, count in long.items()}
        total = each.pop("total")
        rows.append([name, f"{total:.2f}",
                     ", ".join(sorted(call for call, count in each.items() if count >= 0.25))])
    table("System calls", "Consumer | Calls an item | Which", rows)


def scale() -> None:
    rows = []
    for size in (100_000, 1_000_000, 10_000_000):
        progress(f"scale, {size:,}")
        memory = run(FOLDER / "scale", "memory", size)
        longest = run(FOLDER / "scale", "longest", size)
        rows.append([f"{size:,}", f"{memory['item']:.1f}", f"{longest['repeated']:.0f}",
                     f"{longest['raw']:.0f}"])
    table("Scale", "Items | Resident bytes an item | Longest call µs | Raw maximum µs", rows)
    idle = run(FOLDER / "scale", "idle", 1000)
    table("Idle", "Bytes in an empty, used queue | Wake-ups in 3 s | CPU ns in 3 s",
          [[f"{value:.0f}" for value in (memory["idle"], idle["wakeups"], idle["cpu"])]])


def main() -> None:
    sections: list[Callable[[], None]] = [cost, guards, lateness, handoff, calls, scale]
    by_name = {section.__name__: section for section in sections}
    wanted = sys.argv[2:] or list(by_name)
    if not by_name.keys() >= set(wanted):
        sys.exit("The sections are: " + " ".join(by_name))
    for name in wanted:
        by_name[name]()


if __name__ == "__main__":
    main()
