"""The section on load: takers, the loop and delaycat when they are busy."""

import math
import os
import select
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from measure import BASELINE, Sample, duration, figure, in_turn, middle, progress, run, table

ROUNDS = 3
BACKENDS = ("epoll", "io_uring")


def percent(value: float) -> str:
    return figure(value, 0, "%")


def count(value: float) -> str:
    return figure(value, 0)


def millions(value: float) -> str:
    return figure(value / 1e6, 1)


# Each scenario's words, and the name, words and format of each thing that it measures.
Scenarios = dict[str, tuple[str, list[tuple[str, str, Callable[[float], str]]]]]

TAKERS: Scenarios = {
    "idle": ("5,000 idle takers with 1 s timeouts (a semaphore)",
             [("cpu", "Share of a core", percent), ("offer", "Longest offer", duration)]),
    "burst": ("1,000 takers, 1,000 items due together, 8 busy threads (a semaphore)",
              [("late", "Last taker starts after", duration)]),
    "stalled": ("One of 8 takers is held in a signal handler for 1 s (none is)",
                [("late", "Greatest lateness", duration)]),
    "batches": ("Another core runs `delayq_lock` batches of 1,024 (on another queue)",
                [("ticks", "1 ms ticks delivered", percent)]),
    "calls": ("8 threads make single calls (on another queue)",
              [("ticks", "1 ms ticks delivered", percent)]),
    "storm": ("4 threads for each core reset timeouts (on another queue)",
              [("ticks", "10 ms ticks delivered", percent), ("late", "Median lateness", duration),
               ("calls", "Million resets a second", millions)]),
    "caller": ("A thread reschedules every 2 µs (on another queue), and feeds 4 takers on its core",
               [("call", "A call's p99.9", duration)]),
    "drain": ("A taker drains 3 million items, 64 a call; another core offers (to another queue)",
              [("offer", "Longest offer", duration)]),
    "interrupt": ("10,000 takers are interrupted one by one (a semaphore each)",
                  [("cpu", "CPU for all", duration)]),
    "overtake": ("A put waits for room, while another thread takes and puts (a semaphore)",
                 [("puts", "Most puts that overtake it", count)]),
    "priority": ("`SCHED_FIFO` beside 9 busy threads, `DELAYQ_PRIO_INHERIT` (no flag)",
                 [("offer", "Longest offer", duration)]),
    "slack": ("A taker follows one with no timer slack (it is the first)",
              [("late", "Median lateness", duration)]),
    "wide-slack": ("A taker's timer slack is 1 ms (the default, 50 µs)",
                   [("late", "Median lateness", duration)]),
}
POSTPONED: Scenarios = {
    "ticker": ("8 threads restart 8,000 timers without pause (on another queue)",
               [("ticks", "1 ms ticks delivered", percent)]),
    "stale": ("A million timers were put off from one moment; a thread calls (another queue)",
              [("call", "Longest call", duration),
               ("late", "A timer behind them waits", duration)]),
}
ENDINGS = {"done": "`delayq_done`", "finish": "`delayq_finish`", "retry": "`delayq_retry`",
           "hasten": "`delayq_hasten` and `delayq_done`"}
LOOP: Scenarios = {
    "busy": ("5,000 busy sockets, 20,000 items a second",
             [("late", "Median lateness", duration), ("turn", "One turn", duration)]),
    "feed": ("A watch offers 128 due items on every turn",
             [("pending", "Pending after 250 ms", count)]),
    "mass": ("A million items fall due at once",
             [("wait", "A descriptor's longest wait", duration)]),
    "watches": ("19,000 watches",
                [("unwatch", "CPU to unwatch one, and turn", duration),
                 ("change", "CPU to change one, and turn", duration)]),
}


def compare(program: str, scenarios: Scenarios, title: str, subjects: dict[str, str],
            baseline: str = BASELINE) -> None:
    """`subjects` has each column's heading and argument. The first also runs on the baseline."""
    columns = dict(subjects)
    if baseline:
        columns["Baseline"] = next(iter(subjects.values()))
    rows = []
    for scenario, (case, measures) in scenarios.items():
        progress(f"{program}, {scenario}")
        samples: dict[str, list[Sample]] = {column: [] for column in columns}
        for turn in range(ROUNDS):
            for column in in_turn(list(columns), turn):
                samples[column].append(run(f"./{program}", scenario, columns[column],
                                           on_baseline=column not in subjects))
        for i, (name, words, show) in enumerate(measures):
            rows.append(["" if i else case, words]
                        + [show(middle(rounds, name)) for rounds in samples.values()])
    head = [title, "Measure", *subjects]
    table(program, head, (row[:len(head)] for row in rows), words=2)
    if baseline:
        table(f"{program}-baseline", [*head[:3], "Baseline"], (row[:3] + row[-1:] for row in rows),
              words=2)


def pipe_through(command: list[str], reading: bool) -> tuple[float, float]:
    """Feeds it from `yes` for a second. Returns its lines a second, and its peak in MiB."""
    with subprocess.Popen(["yes", "0 x"], stdout=subprocess.PIPE) as source, \
            subprocess.Popen(command, stdin=source.stdout, stdout=subprocess.PIPE) as subject:
        assert subject.stdout
        output = subject.stdout.fileno()
        lines = 0
        end = time.monotonic() + 1
        while (left := end - time.monotonic()) > 0 and subject.poll() is None:
            if select.select([output] if reading else [], [], [], left)[0]:
                lines += os.read(output, 1 << 20).count(b"\n")
        result = math.nan, math.nan
        if subject.poll() is None:
            status = Path(f"/proc/{subject.pid}/status").read_text().split()
            result = lines, int(status[status.index("VmHWM:") + 1]) / 1024
        source.kill()
        subject.kill()
    return result


def delaycat() -> None:
    progress("delaycat")
    commands = {name: ["../delaycat", "--backend", name] for name in (*BACKENDS, "take")}
    commands["`cat`"] = ["cat"]
    columns = [["Million lines a second", "Peak MiB", "Peak MiB if its reader has stopped"]]
    for command in commands.values():
        lines, peak = pipe_through(command, reading=True)
        _, stopped = pipe_through(command, reading=False)
        columns.append([figure(lines / 1e6), figure(peak, 1), figure(stopped, 1)])
    table("delaycat", ["`yes '0 x' \\| delaycat` for a second", *commands], zip(*columns))


def jobs() -> None:
    rows = []
    for producers in (0, 8, 32):
        progress(f"jobs, {producers} producers")
        rounds = [run("./jobs", producers + 1) for _ in range(ROUNDS)]
        rows.append([str(producers), *(figure(middle(rounds, way), 1 if producers else 3)
                                       for way in ENDINGS)])
    table("jobs", ["Busy producers", *(f"{words}, µs" for words in ENDINGS.values())], rows)


def postponed() -> None:
    compare("postponed", POSTPONED, "Timers (and the control)",
            {"delayq": "delayq", "Control": "control"}, baseline="")


def load() -> None:
    compare("takers", TAKERS, "Case (and its control)", {"delayq": "delayq", "Control": "control"})
    compare("loop", LOOP, "`delayq_loop`", {name: name for name in BACKENDS})
    delaycat()
