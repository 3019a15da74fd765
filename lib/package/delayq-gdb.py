"""The gdb command `delayq`, which shows a queue in a live process or a core.

It only reads memory, and takes the layout from the library's debug information. The process may
have been stopped in the middle of a call, so no pointer or count is trusted to be consistent.
"""

import heapq
import os
import re
import time
from bisect import bisect_right
from collections.abc import Iterator
from typing import Optional

import gdb  # type: ignore[import]

NEVER = 2**63 - 1
AT_ONCE = -2**63
SLOT_MASK = 2**29 - 1
CAPACITY_LIMIT = 2**28
FOR_TIMERS = 1 << 7
FLAGS = ("SINGLE_THREAD", "LAZY_REARM", "HOLD", "PRIO_INHERIT")
STATES = ("pending", "held", "held-again", "held-cancelled", "held-again", "held-cancelled")
TIMER_STATES = ("started", "running", "running-again", "running-closed", "changing", "running")
CLOCKS = {time.CLOCK_MONOTONIC: "monotonic", time.CLOCK_BOOTTIME: "boottime",
          time.CLOCK_REALTIME: "realtime"}
SLOTS_PER_READ = 8192
MOST_FRAMES = 500


def library_struct(name: str, function: str) -> gdb.Type:
    """The structure as `function` sees it, for the program may have its own of that name."""
    symbol = gdb.lookup_global_symbol(function)
    if not symbol:
        raise gdb.GdbError(
            "Found no debug information for libdelayq. If the program has loaded it, install its "
            "debug symbols, or build it with -g (CMake: RelWithDebInfo) and do not strip it.")
    # gdb.lookup_type ignores its block for a structure.
    found, _ = gdb.lookup_symbol(name, symbol.symtab.static_block(), gdb.SYMBOL_STRUCT_DOMAIN)
    if not found:
        raise gdb.GdbError(f"The debug information lacks struct {name}: it is from another release "
                           "than this script, or was made with -g1.")
    return found.type


def read_words(address: int, count: int) -> memoryview:
    return memoryview(bytes(gdb.selected_inferior().read_memory(address, 8 * count))).cast("Q")


def span(nanoseconds: int) -> str:
    for unit, size in (("s", 10**9), ("ms", 10**6), ("us", 10**3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.3f}{unit}"
    return f"{nanoseconds}ns"


def time_left(deadline: int, now: int) -> str:
    if deadline in (NEVER, AT_ONCE):
        return "never" if deadline == NEVER else "at once"
    return f"in {span(deadline - now)}" if deadline > now else f"{span(now - deadline)} ago"


# Finding the queue


def address_of(value: gdb.Value) -> int:
    if value.is_optimized_out:
        raise gdb.GdbError("QUEUE is optimized out here. Try another frame.")
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_REF:
        return address_of(value.referenced_value())
    is_pointer = kind.code == gdb.TYPE_CODE_PTR
    name = str((kind.target() if is_pointer else kind).strip_typedefs().unqualified())
    if name.startswith("dq::"):
        core = value["core_"]  # A shared_ptr, whose first word is the pointer.
        core = core.address.cast(core.type.template_argument(0).pointer().pointer()).dereference()
        return int(core["queue"]) if core else 0
    if kind.code == gdb.TYPE_CODE_INT or is_pointer and name in ("void", "delayq", "struct delayq"):
        return int(value)
    raise gdb.GdbError(f"QUEUE must be a delayq *, a C++ queue or an address, not {value.type}.")


def queue_at(address: int) -> gdb.Value:
    if address == 0:
        raise gdb.GdbError("QUEUE is NULL.")
    queue = gdb.Value(address).cast(library_struct("delayq", "delayq_create").pointer())[0]
    try:
        queue.fetch_lazy()
    except gdb.MemoryError:
        raise gdb.GdbError(f"{address:#x} is not a queue: its memory cannot be read.") from None
    store = queue["store"]
    if int(store["capacity"]) == 0 and int(queue["closed"]) == 1:
        raise gdb.GdbError(f"The queue at {address:#x} has been destroyed.")
    if not (0 < int(store["capacity"]) <= CAPACITY_LIMIT and int(queue["clock"]["id"]) in CLOCKS
            and int(store["peak"]) <= int(store["capacity"])
            and int(queue["flags"]) & ~FOR_TIMERS < 16):
        raise gdb.GdbError(f"{address:#x} is not a queue, or is one that was destroyed.")
    return queue


# The time


def clock_offset(process: str, clock: int) -> int:
    """What a time namespace adds to the clock."""
    try:
        with open(f"/proc/{process}/timens_offsets") as lines:
            return sum(int(seconds) * 10**9 + int(rest)
                       for name, seconds, rest in map(str.split, lines) if name == CLOCKS[clock])
    except FileNotFoundError:
        return 0


def time_of_core(clock: int) -> Optional[int]:
    """The core file's date on this machine's clock. Copying the file may have changed it."""
    found = re.search(r"core dump file:\s*`(.*)', file type",
                      gdb.execute("info target", to_string=True))
    if not found or not os.path.exists(found[1]):
        return None
    return time.clock_gettime_ns(clock) - (time.time_ns() - os.stat(found[1]).st_mtime_ns)


def find_now(queue: gdb.Value) -> tuple[int, str]:
    """The time on the queue's clock, and where it came from. A core does not record it."""
    clock, last = int(queue["clock"]["id"]), int(queue["clock"]["last_reading"])
    inferior = gdb.selected_inferior()
    if (given := gdb.convenience_variable("delayq_now")) is not None:
        return int(given), "from $delayq_now"
    if queue["clock"]["is_manual"]:
        return last, "exact, from the manual clock"
    if inferior.connection.type == "native":
        offset = clock_offset(str(inferior.pid), clock) - clock_offset("self", clock)
        return time.clock_gettime_ns(clock) + offset, (
            "from the system's clock, which runs on while gdb has the process stopped")
    source = "the queue's last reading of its clock, so the true time is later"
    written = time_of_core(clock)
    if written is not None and written > last:
        source += (f"\n  The core file's date is {span(written - last)} later. If it was made on "
                   f"this machine, since it booted,\n  and not copied, count from then with: "
                   f"set $delayq_now = {written}")
    return last, source


# Items


class Items:
    """The store's slots. They are searched in bulk, as gdb.Value is too slow for millions."""

    states: tuple[str, ...] = STATES

    def __init__(self, queue: gdb.Value) -> None:
        self.arrays = queue["store"]["arrays"]
        self.type = library_struct("slot", "dq_store_hold")
        self.slots = self.arrays["slots"]["base"].cast(self.type.pointer())
        self.count = min(int(self.arrays["opened"]),
                         int(self.arrays["slots"]["size"]) // self.type.sizeof)

    def columns(self, first: int) -> tuple[memoryview, memoryview, memoryview]:
        """The keys, sequences and ids of the slots from `first` on."""
        stride = self.type.sizeof // 8
        words = read_words(int(self.slots + first),
                           stride * min(SLOTS_PER_READ, self.count - first))
        sequence = self.type.fields()[1]  # An unnamed union.
        return (words[self.type["key"].bitpos // 64::stride], words[sequence.bitpos // 64::stride],
                words[self.type["id"].bitpos // 64::stride])

    def earliest(self, count: int) -> list[tuple[int, int]]:
        """The deadline and slot of the first pending items. The store's tree may be out of date."""
        best: list[tuple[int, int, int]] = []
        parts = [(NEVER - max(self.columns(first)[0]), first)
                 for first in range(0, self.count, SLOTS_PER_READ)]
        for deadline, first in sorted(parts):
            if len(best) >= count:
                best = sorted(best)[:count]
                if best[-1][0] < deadline:
                    break
            best += [(NEVER - key, sequence, slot)
                     for slot, (key, sequence, id) in enumerate(zip(*self.columns(first)), first)
                     if id and id & SLOT_MASK == slot]
        return [(deadline, slot) for deadline, _, slot in sorted(best)[:count]]

    def longest_held(self, count: int) -> list[tuple[int, int]]:
        """The delivery time and slot of the first held items."""
        if not self.arrays["holds"]["base"] or self.count == 0:
            return []
        pointer = library_struct("holds", "dq_store_hold").pointer()
        holds = self.arrays["holds"]["base"].cast(pointer)
        bitmap = read_words(int(holds["slots"]["words"]["base"]), (self.count + 63) // 64)
        times = int(holds["times"]["base"])
        return heapq.nsmallest(count, (
            (delivered, 64 * word + bit) for word, bits in enumerate(bitmap) if bits
            for bit, delivered in enumerate(
                read_words(times + 8 * 64 * word, bits.bit_length())) if bits >> bit & 1))

    def describe(self, index: int, when: int, now: int) -> str:
        """`when` is its deadline, or if it is held its time of delivery."""
        slot = self.slots[index]
        slot.fetch_lazy()
        state = int(slot["id"]) & SLOT_MASK ^ index
        times = f"held for {span(max(now - when, 0))}" if state else f"due {time_left(when, now)}"
        name = self.states[state] if state < len(self.states) else "changing"
        if name.endswith("-again"):
            times += f", next due {time_left(int(slot['next_deadline']), now)}"
        return f"{name:14} {int(slot['id']) ^ state:20} {int(slot['data']):#14x}  {times}"


class Timers(Items):
    """A timer that was postponed has its true deadline, and its slot an earlier one."""

    states = TIMER_STATES

    def __init__(self, queue: gdb.Value) -> None:
        super().__init__(queue)
        self.timer_type = library_struct("timer", "delayq_timer_init")

    def timer_in(self, slot: int) -> gdb.Value:
        address = (int(self.slots[slot]["data"]) + 7) & ~7
        return gdb.Value(address).cast(self.timer_type.pointer()).dereference()

    def true_deadline(self, deadline: int, slot: int) -> int:
        postponed = int(self.timer_in(slot)["deadline"])
        return deadline if postponed == NEVER else postponed

    def earliest(self, count: int) -> list[tuple[int, int]]:
        """It reads more and more slots, until none that is left can come before those found."""
        wanted = count
        while True:
            slots = super().earliest(wanted)
            found = sorted((self.true_deadline(*each), each[1]) for each in slots)[:count]
            if len(slots) < wanted or found[-1][0] <= slots[-1][0]:
                return found
            wanted *= 16

    def describe(self, index: int, when: int, now: int) -> str:
        line = super().describe(index, when, now).replace("held for", "running for")
        if line.startswith("running-closed"):  # Its memory may be gone.
            return line
        timer = self.timer_in(index)
        period = f", every {span(int(timer['period']))}" if int(timer["period"]) else ""
        return f"{line}{period}, calls {timer['function']} with {int(timer['arg']):#x}"


# Threads


class Threads:
    """Finds a thread by its kernel id, or by an address on its stack."""

    def __init__(self, lock: gdb.Value) -> None:
        self.by_id: dict[int, str] = {}
        self.frames: list[tuple[int, str]] = []
        self.wanting_lock: list[str] = []
        selected, frame = gdb.selected_thread(), gdb.selected_frame()
        try:
            for thread in sorted(gdb.selected_inferior().threads(), key=lambda t: int(t.num)):
                name = self.by_id[thread.ptid[1]] = f"thread {thread.num}"
                thread.switch()
                self.read_stack(name, lock)
        finally:
            selected.switch()
            frame.select()
        self.frames.sort()

    def read_stack(self, name: str, lock: gdb.Value) -> None:
        try:
            frame = gdb.newest_frame()
            for _ in range(MOST_FRAMES):
                self.frames.append((int(frame.read_register("sp")), name))
                if frame.name() == "dq_lock_contend":
                    wanted = frame.read_var("lock")
                    if wanted.is_optimized_out or int(wanted) == int(lock.address):
                        whose = "some queue's" if wanted.is_optimized_out else "the"
                        self.wanting_lock.append(f"{name} waits for {whose} lock")
                if not (frame := frame.older()):
                    break
        except (gdb.error, ValueError):
            pass  # The frames so far will do.

    def owner_of(self, variable: gdb.Value) -> str:
        """Stacks grow down, so its frame has the nearest stack pointer below it."""
        index = bisect_right(self.frames, (int(variable.address) + 1, ""))
        return self.frames[index - 1][1] if index else "an unknown thread"


def describe_lock(lock: gdb.Value, threads: Threads) -> str:
    if int(lock["owner"]) == 2**(8 * lock["owner"].type.sizeof) - 1:  # EVERY_THREAD
        return "none"
    if "__data" not in lock["mutex"].type.strip_typedefs().keys():  # Not glibc.
        return "held inside delayq_lock" if lock["depth"] else "unknown with this C library"
    mutex = lock["mutex"]["__data"]
    owner = int(mutex["__owner"])
    if not mutex["__lock"]:
        return "free"
    if not owner:
        return "changing hands"
    holder = threads.by_id.get(owner, f"LWP {owner}, which has exited or is in a container")
    return f"held by {holder}, " + ("inside delayq_lock" if lock["depth"] else "in a call")


def waiters_in(root: gdb.Value) -> list[gdb.Value]:
    pointer = library_struct("waiter", "dq_settle_and_unlock").pointer()
    found: dict[int, gdb.Value] = {}
    nodes = [root]
    while nodes:
        node = nodes.pop()
        if node and int(node) not in found:
            found[int(node)] = node.cast(pointer).dereference()
            nodes += [node["children"][0], node["children"][1]]
    return sorted(found.values(), key=lambda w: (int(w["place"]["key"]), int(w["place"]["order"])))


def describe_threads(queue: gdb.Value, threads: Threads, now: int) -> Iterator[str]:
    for taker in waiters_in(queue["waiters"]["takers"]):
        alarm = int(taker["place"]["key"])
        yield f"{threads.owner_of(taker)} waits in a take" + (
            "" if alarm == NEVER else f", to wake {time_left(alarm, now)}")
    for putter in waiters_in(queue["waiters"]["putters"]):
        yield f"{threads.owner_of(putter)} waits in a put, for room"
    for canceller in waiters_in(queue["waiters"]["cancellers"]):
        yield (f"{threads.owner_of(canceller)} waits in a cancel, for the hold of "
               f"{int(canceller['place']['key']) % 2**64} to end")
    for flusher in waiters_in(queue["waiters"]["flushers"]):
        yield f"{threads.owner_of(flusher)} waits in a flush"
    handlers: dict[int, gdb.Value] = {}
    handler = queue["handlers"]
    while handler and int(handler) not in handlers:
        handlers[int(handler)] = handler.dereference()
        handler = handler["next"]
    for joiner in waiters_in(queue["waiters"]["joiners"]):
        awaited = handlers.get(int(joiner["place"]["key"]) % 2**(8 * handler.type.sizeof))
        whose = "a" if awaited is None else f"{threads.owner_of(awaited)}'s"
        yield f"{threads.owner_of(joiner)} waits for {whose} callback to return"
    yield from threads.wanting_lock
    for handler in handlers.values():
        item = int(handler["id"])
        yield f"{threads.owner_of(handler)} is in a callback" + (f", for {item}" if item else "")


# The report


def describe_options(queue: gdb.Value) -> str:
    clock = "manual" if queue["clock"]["is_manual"] else CLOCKS[int(queue["clock"]["id"])]
    kind = " for timers" if int(queue["flags"]) & FOR_TIMERS else ""
    return ", ".join([
        ("closed" if queue["closed"] else "open") + kind, f"{clock} clock",
        f"capacity {int(queue['store']['capacity'])}", f"slack {span(int(queue['slack']))}",
        *(f"DELAYQ_{name}" for bit, name in enumerate(FLAGS) if int(queue["flags"]) >> bit & 1)])


def describe_descriptor(timer: gdb.Value, now: int) -> str:
    if int(timer["fd"]) < 0:
        return "none"
    return f"{int(timer['fd'])}, readable {time_left(int(timer['armed']), now)}"


def describe_totals(queue: gdb.Value) -> Iterator[str]:
    store, waiters, deliveries = queue["store"], queue["waiters"], queue["deliveries"]
    counts = [int(deliveries["lateness"][bucket]) for bucket in range(16)]
    offered = (int(store["id_count"]) + int(store["other_entries"])) % 2**64
    pending = int(store["count"]) - int(store["held"]) - int(store["stopped"])
    yield (f"offered={offered} delivered={sum(counts)} removed={offered - sum(counts) - pending} "
           f"pending={pending} held={int(store['held'])} peak={int(store['peak'])} "
           f"full={int(queue['full'])}")
    yield (f"waiting={int(waiters['taker_count'])} wakeups={int(waiters['wakeups'])} "
           f"rearms={int(queue['descriptor']['rearms'])} "
           f"lock_wait={span(int(queue['lock']['slept']))} "
           f"overslept={span(int(waiters['overslept']))}")
    yield f"total_lateness={span(int(deliveries['total_lateness']))}" + "".join(
        f" {f'under_{4**bucket}us' if bucket < 15 else 'later'}={count}"
        for bucket, count in enumerate(counts) if count)


def report(queue: gdb.Value, count: int) -> None:
    now, source = find_now(queue)
    threads = Threads(queue["lock"])
    print(f"queue {int(queue.address):#x}: {describe_options(queue)}")
    print(f"now: {now} ns, {source}")
    print(f"descriptor: {describe_descriptor(queue['descriptor'], now)}")
    print(f"lock: {describe_lock(queue['lock'], threads)}")
    print("statistics:", *describe_totals(queue), sep="\n  ")
    try:
        items = (Timers if int(queue["flags"]) & FOR_TIMERS else Items)(queue)
        held, pending = items.longest_held(count or 1), items.earliest(count or 1)
        overdue, longest = (max(now - first[0][0], 0) if first else 0 for first in (pending, held))
        print(f"  overdue={span(overdue)} longest_held={span(longest)}")
        lines = [items.describe(slot, when, now) for when, slot in (held + pending)[:count]]
    except gdb.MemoryError as error:
        lines = [f"unreadable: a call is moving them, or the core is cut short. {error}"]
    try:
        print("threads:", *list(describe_threads(queue, threads, now)) or ["none"], sep="\n  ")
    except gdb.MemoryError as error:
        print(f"threads:\n  unreadable: a call is changing them, or the core is cut short. {error}")
    stopped = f", {queue['store']['stopped']} stopped" if queue["store"]["stopped"] else ""
    print(f"items ({queue['store']['count']} in all{stopped}; state, id, data, time):", *lines,
          sep="\n  ")


class DelayqCommand(gdb.Command):  # type: ignore[misc]
    """Show a delayq queue: its statistics, lock, blocked threads and items.
Usage: delayq QUEUE [COUNT]
QUEUE is an expression for a delayq *, a C++ queue or an address. The first COUNT items (50) are
listed: held ones, the longest held first, and then pending ones in deadline order. For a timer, it
also names the function.
Times count from $delayq_now, if you set it to nanoseconds on the queue's clock."""

    def __init__(self) -> None:
        super().__init__("delayq", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        # A number after an operator or a cast belongs to the expression.
        words = re.fullmatch(r"(.*[\w\])'])(?<!\*\))\s+(\d+)|(.+)", argument.strip())
        if not words:
            raise gdb.GdbError("Usage: delayq QUEUE [COUNT]")
        if not gdb.selected_thread():
            raise gdb.GdbError("There is no process or core.")
        try:
            value = gdb.parse_and_eval(words[1] or words[3])
            report(queue_at(address_of(value)), int(words[2] or 50))
        except gdb.error as error:
            if "no member named" in str(error):
                raise gdb.GdbError(f"{error} Is this script from the library's release?") from None
            raise gdb.GdbError(str(error)) from None


DelayqCommand()
