"""The section on size: pauses, memory, and what is left after a burst."""

from measure import duration, figure, middle, progress, ratio, run, table

MANY = 10_000_000


def pauses() -> None:
    rows = []
    for words, scenario, count in (
            ("An offer, growing to 10 million with no reserve", "growth", MANY),
            ("The same, to 100 million", "growth", 10 * MANY),
            ("The same, to 5 million under `mlockall`", "locked-growth", MANY // 2),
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
        ("Share of an 80 MiB `ulimit -v` that the queue can fill",
         f"{run('./store', 'limited', 80)['percent']:.0f}%"),
        ("Bytes in an empty queue that has been used", figure(idle["bytes"], 0)),
        ("Wake-ups and CPU in 3 s, with four takers, two loops and nothing due",
         f"{idle['wakeups']:.0f} and {idle['cpu']:.0f} ns"),
    ]


def returned() -> None:
    rows = []
    for words, scenario, count in (
            ("10 million are delivered, and 1,000 others come and go", "delivered", MANY),
            ("The same, around 1,000 long-lived items", "scattered", MANY),
            ("3 million are removed at random, but for one", "removed", 3_000_000),
            ("Of 5 million, 1% repeat", "repeating", MANY // 2),
            ("The same, under `mlockall`", "locked", MANY // 2)):
        progress(f"store, {scenario}")
        sample = run("./store", scenario, count)
        rows.append([words] + [figure(sample[name], 1) for name in ("peak", "unasked", "trimmed")])
    table("returned", ["Resident MiB", "Peak", "Afterwards", "After `delayq_trim`"], rows)


def waves() -> None:
    progress("store, waves")
    rows = []
    for count in (100_000, 1_000_000):
        samples = [run("./store", "waves", count) for _ in range(5)]
        rows.append([f"{count:,} items"]
                    + [figure(ratio(samples, f"plain-{wave}", f"reserved-{wave}"))
                       for wave in ("first", "second", "later")])
    table("waves", ["CPU for a wave, over that with reserved room", "First", "Second", "Later"],
          rows)


def walks() -> list[tuple[str, str]]:
    burst, calm = run("./store", "walk", MANY), run("./store", "walk", 1)
    return [(f"`delayq_{call}` of 1,000 items after a burst of 10 million; with no burst",
             f"{duration(burst[call])}; {duration(calm[call])}")
            for call in ("foreach", "clear")]


def looks() -> list[tuple[str, str]]:
    samples = [run("./store", "look", MANY) for _ in range(3)]
    return [(f"A first `delayq_{call}`, with 10 items held among 10 million",
             duration(middle(samples, call))) for call in ("get_stats", "foreach_held")]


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
    returned()
    waves()
    progress("store, memory")
    table("memory", ["Measure", "Result"], memory() + walks() + looks() + extra_calls())
