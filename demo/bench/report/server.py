"""The section on a whole server: what idle timeouts add to its CPU for a message."""

from measure import Sample, figure, in_turn, middle, progress, ratio, run, table

TRANSPORTS = {"tcp": "TCP", "pairs": "socket pairs"}
# Each row's server on epoll, and on io_uring.
ROWS = {
    "delayq, no options": ("epoll-default", "ring-default"),
    "The same on `delayq_loop`": ("loop-epoll", "loop-io_uring"),
    "delayq, tuned": ("epoll-tuned", "ring-tuned"),
    "A timerfd for each connection; linked timeouts": ("epoll-kernel", "ring-kernel"),
}
ROUNDS = 3
LOOP_ROUNDS = 7


def run_rounds(transport: str, servers: list[str], rounds: int, pairs: int) -> list[Sample]:
    progress(f"server, {transport}: {' '.join(servers)}")
    return [run("./server", transport, pairs, *in_turn(servers, turn)) for turn in range(rounds)]


def overhead() -> None:
    head = ["Timeouts by"]
    columns = [[*ROWS, "With no timeouts, CPU for a message"]]
    for side, kind in enumerate(("epoll", "io_uring")):
        for transport, words in TRANSPORTS.items():
            servers = [pair[side] for pair in ROWS.values()]
            rounds = run_rounds(transport, servers, ROUNDS, pairs=5)
            head.append(f"{kind}, {words}")
            columns.append([figure(middle(rounds, f"{name}.ratio")) for name in servers]
                           + [figure(middle(rounds, f"{servers[0]}.bare") / 1e3, 1, " µs")])
    table("server", head, zip(*columns))


def backends() -> None:
    columns = [["The epoll backend over an application's own epoll",
                "The io_uring backend over the epoll backend"]]
    for transport in TRANSPORTS:
        rounds = run_rounds(transport, ["epoll-default", "loop-epoll", "loop-io_uring"],
                            LOOP_ROUNDS, pairs=1)
        columns.append([figure(ratio(rounds, "loop-epoll.whole", "epoll-default.whole")),
                        figure(ratio(rounds, "loop-io_uring.whole", "loop-epoll.whole"))])
    table("backends", ["`delayq_loop`'s CPU for a message", "TCP", "Socket pairs"], zip(*columns))


def server() -> None:
    overhead()
    backends()
