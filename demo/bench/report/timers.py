"""The section on C++: a cancel and a start of dq::timer, beside asio::steady_timer."""

from measure import figure, in_turn, middle, progress, ratio, run, table

ROUNDS = 5
CALLERS = {"loop": "The loop's thread", "other": "Another thread"}
LOADS = (("One at a time", 1, "oldest"), ("The oldest of 1,000", 1000, "oldest"),
         ("Any of 100,000", 100_000, "random"))


def timers() -> None:
    rows = []
    for caller, who in CALLERS.items():
        for words, pending, pick in LOADS:
            progress(f"timers, {caller} {pending:,}")
            fixed, plain, shared = (
                [{peer: run("./timers", peer, pending, pick, caller, capture)["cost"]
                  for peer in in_turn(("dq", "asio"), turn)} for turn in range(ROUNDS)]
                for capture in ("fixed", "plain", "shared"))
            rows.append([who, words, figure(middle(fixed, "dq"), 0),
                         *(figure(ratio(rounds, "asio", "dq"), 1)
                           for rounds in (fixed, plain, shared))])
    table("timers", ["Caller", "Timer", "`dq::timer`, ns", "× Asio", "With a new function",
                     "With one that holds a `shared_ptr`"], rows, words=2)
