"""The sections on waiting: how late an idle consumer is, and how fast threads pass items on."""

import math
from pathlib import Path

from measure import JDK, Sample, figure, in_turn, median, middle, progress, run, table

CONSUMERS = {
    "timerfd": "A bare timerfd in epoll",
    "take-1": "One taker",
    "take-4": "Four takers",
    "take-4-spin": "Four takers, `spin` of 250 µs",
    "own-epoll": "Your own epoll, `delayq_dispatch`",
    "loop-epoll": "`delayq_loop` on epoll",
    "loop-io_uring": "`delayq_loop` on io_uring",
}
LATENESS_ROUNDS = 15


def count_calls(consumer: str, items: int) -> float:
    log = Path("calls.txt")
    strace = ("strace", "-fc", "-U", "name,calls", "-o", log)
    sample = run(*strace, "./lateness", consumer, items, 4000)
    return math.nan if math.isnan(sample["p50"]) else float(log.read_text().split()[-1])


def lateness() -> None:
    progress("lateness")
    samples: dict[str, list[Sample]] = {name: [] for name in CONSUMERS}
    for turn in range(LATENESS_ROUNDS):
        for name in in_turn(list(CONSUMERS), turn):
            samples[name].append(run("./lateness", name, 300, 500))
    rows = []
    for name, ours in samples.items():
        ratio = median(one["p50"] / bare["p50"] for one, bare in zip(ours, samples["timerfd"]))
        # The difference between two runs leaves out starting and stopping.
        calls = (count_calls(name, 250) - count_calls(name, 50)) / 200
        rows.append([CONSUMERS[name], figure(ratio), figure(middle(ours, "p50"), 1),
                     figure(middle(ours, "p99"), 0), figure(middle(ours, "cpu"), 0),
                     figure(middle(ours, "switches")), figure(calls, 1)])
    jdk = run(*JDK, "dq", "lateness")
    p50, p99, switches = (jdk[key] for key in ("p50", "p99", "switches"))
    rows.append(["Java's `DelayQueue`, four takers",
                 figure(p50 / middle(samples["timerfd"], "p50")), figure(p50, 1), figure(p99, 0),
                 "", figure(switches), ""])
    table("lateness", ["Consumer", "p50 ÷ timerfd's", "p50 µs", "p99 µs", "CPU µs",
                       "Context switches", "System calls"], rows)


def handoff() -> None:
    rows = []
    for threads in (1, 2, 4):
        progress(f"hand-off, {threads} + {threads}")
        before = [run("./handoff", threads) for _ in range(5)]
        jdk = run(*JDK, "dq", "handoff", threads)["rate"]
        ours = middle(before + [run("./handoff", threads) for _ in range(5)], "rate")
        rows.append([f"{threads} + {threads}", figure(ours / jdk), figure(ours / 1e6, 1),
                     figure(jdk / 1e6, 1)])
    table("handoff", ["Producers + takers", "× Java", "Million items a second", "Java's"], rows)
