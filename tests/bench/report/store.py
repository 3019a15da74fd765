"""The section on size: pauses, memory, and what is left after a burst."""

from measure import duration, figure, middle, progress, ratio, run, table

MANY = 10_000_000


def pauses() -> None:
    rows = []
    for words, scenario, count in (
            ("An offer, growing to 10 million with no reserve", "growth", MANY),
            ("The same, to 100 million", "growth", 10 * MANY),
            ("A reschedule, remove or poll, among 10 million", "changes", MANY),
            ("For comparison: a write, filling a plain array of 100 million", "array", 10 * MANY)):
        progress(f"store, {scenario} {count:,}")
        longest = run("./store", scenario, count)
        rows.append([words, duration(longest["filtered"]), duration(longest["raw"])])
    table("pauses", ["Longest call", "Filtered", "Raw"], rows)


def memory() -> list[tuple[str, str]]:
    idle, plain = run("./idle"), run("./store", "bytes", MANY)
    return [
        ("Resident bytes an item, at 10 million", figure(plain["bytes"], 1)),
        ("The same, with every item held (`DELAYQ_HOLD`)",
         figure(run("./store", "bytes-held", MANY)["bytes"], 1)),
        ("Bytes in an empty queue that has been used", figure(idle["bytes"], 0)),
        ("Wake-ups and CPU in 3 s, with four takers, two loops and nothing due",
         f"{idle['wakeups']:.0f} and {idle['cpu']:.0f} ns"),
    ]


def after_burst() -> list[tuple[str, str]]:
    rows = []
    for words, scenario in (("One trim after a burst of 10 million", "trim"),
                            ("The same, around 1,000 long-lived items", "trim-scattered")):
        sample = run("./store", scenario, MANY)
        rows.append((words, f"{sample['peak']:.0f} MiB to {sample['left']:.1f}"))
    burst, calm = run("./store", "walk", MANY), run("./store", "walk", 1)
    return rows + [(f"`delayq_{call}` of 1,000 items after that burst, untrimmed; with no burst",
                    f"{duration(burst[call])}; {duration(calm[call])}")
                   for call in ("foreach", "clear")]


def extra_calls() -> list[tuple[str, str]]:
    reserve = [run("./store", "reserve", 400_000) for _ in range(3)]
    hold = [run("./store", "hold", 1_000_000) for _ in range(7)]
    return [
        ("A take and `delayq_done`, over a plain take", figure(ratio(hold, "held", "plain"))),
        ("400,000 offers, each after `delayq_reserve(size + 1)`; with no reserve",
         f"{duration(middle(reserve, 'reserving'))}; {duration(middle(reserve, 'plain'))}"),
    ]


def store() -> None:
    pauses()
    progress("store, memory")
    table("memory", ["Measure", "Result"], memory() + after_burst() + extra_calls())
