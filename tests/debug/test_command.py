"""Runs delayq-gdb.py on live processes and on cores, so that it cannot drift from the layout."""

import re
import subprocess
import tempfile
import unittest

from debugger import BUILD, gdb, lines_after

SOURCE = "source lib/package/delayq-gdb.py"


def live(scene: str, *commands: str, program: str = "stuck") -> str:
    return gdb(SOURCE, "break staged", f"run {scene}", *commands, program=program)


def both(scene: str, *commands: str, program: str = "stuck") -> tuple[str, str]:
    """The output from the process, which then runs to its end, and from a core of it."""
    with tempfile.NamedTemporaryFile() as core:
        process = live(scene, *commands, f"gcore {core.name}", "continue", program=program)
        return process, gdb(SOURCE, *commands, program=program, core=core.name)


def items(output: str) -> list[tuple[str, str]]:
    """The state, id and data of each item, and its time."""
    return [(" ".join(words), time) for *words, time in
            re.findall(r"^  ([a-z-]+) +(\d+) +(0x\w+)  (.*)", output, re.MULTILINE)]


def seconds(before: str, output: str) -> float:
    found = re.search(before + r"([\d.]+)(s|ms|us|ns)\b", output)
    assert found, output
    return float(found[1]) * {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}[found[2]]


class Command(unittest.TestCase):
    def test_it_agrees_with_the_public_calls(self) -> None:
        for program in ("stuck", "stuck-static"):
            process, core = both("items", "delayq queue", program=program)
            times = ["held for 8.000s", "held for 6.000s, next due in 5.000s", "held for 4.000s",
                     "due 6.000s ago", "due in 60.000s", "due in 60.000s", "due never"]
            for output in (process, core):
                self.assertEqual(items(output), list(zip(lines_after("expect ", process), times)))
                self.assertEqual(len(items(output)), len(times), output)
                report = output[output.index("queue 0x"):]
                for figure in lines_after("stats ", process)[0].split():
                    self.assertIn(figure, report.split())
                for text in ("open, manual clock, capacity 8, slack 0ns, DELAYQ_HOLD\n",
                             "now: 10000000000 ns, exact", "readable at once", "lock: free",
                             "total_lateness=6.000s under_1048576us=1 under_4194304us=2\n",
                             "overdue=6.000s longest_held=8.000s", "threads:\n  none"):
                    self.assertIn(text, report)

    def test_it_lists_the_first_of_millions(self) -> None:
        process, core = both("many", "delayq queue", "delayq (delayq *) queue + 0 500",
                             "delayq queue 0")
        expected = lines_after("expect ", process)
        self.assertEqual(len(expected), 500)
        for output in (process, core):
            self.assertEqual([item for item, _ in items(output)], expected[:50] + expected)
            self.assertEqual(output.count("items (2000000 in all"), 3)

    def test_it_names_threads_as_gdb_does(self) -> None:
        process, core = both("threads", "thread 2", "up", "delayq queue", "info threads", "frame")
        for output in (process, core):
            numbers = {task: number for number, task in
                       re.findall(r"^[* ] +(\d+) .*LWP (\d+)", output, re.MULTILINE)}
            held = items(output)[0][0].split()[1]
            says = {"callback": f"is in a callback, for {held}", "take": "waits in a take",
                    "put": "waits in a put, for room", "lock": "waits for the lock",
                    "cancel": f"waits in a cancel, for the hold of {held} to end",
                    "flush": "waits in a flush"}
            roles = [line.split() for line in lines_after("role ", process)]
            self.assertCountEqual(
                [line.partition(", to wake")[0] for line in lines_after("  thread ", output)],
                [f"{numbers[task]} {says[role]}" for role, task in roles if role in says])
            holder = next(numbers[task] for role, task in roles if role == "holder")
            self.assertIn(f"lock: held by thread {holder}, inside delayq_lock", output)
            self.assertAlmostEqual(seconds("to wake in ", output), 3600, delta=300)
            self.assertRegex(output, r"\n\* 2 (.*\n)+#1 ", "It changed the selected frame.")
        # The program slept for a second after its last call.
        self.assertIn("from the system's clock", process)
        self.assertTrue(1 <= seconds("held for ", process) < 300)
        self.assertIn("the queue's last reading", core)
        self.assertTrue(0.9 <= seconds("date is ", core) < 300)

    def test_it_shows_timers_with_their_functions_and_true_deadlines(self) -> None:
        process, core = both("timers", "delayq queue 4")
        timer, arg = lines_after("timer ", process)[0].split()
        for output in (process, core):
            (closed, _), (running, _), (first, _), _ = found = items(output)
            self.assertEqual([closed.split()[0], running.split()[0], first.split()[::2]],
                             ["running-closed", "running", ["started", timer]])
            self.assertEqual([re.sub(r"0x\w+ | with .*", "", time) for _, time in found], [
                "running for 2.000s", "running for 1.000s, every 5.000s, calls <on_stuck>",
                "due in 111.000s, calls <on_idle>", "due in 112.000s, calls <on_idle>"])
            self.assertTrue(found[2][1].endswith(f" with {arg}"))
            report = output[output.index("queue 0x"):]
            for figure in lines_after("stats ", process)[0].split():
                self.assertIn(figure, report.split())
            self.assertIn("open for timers", report)
            self.assertIn("100 in all, 10 stopped", report)
            closer = re.findall(r"waits for (thread \d+)'s callback to return", report)
            self.assertIn(f"{closer[0]} is in a callback, for {closed.split()[1]}", report)

    def test_it_takes_the_cpp_classes(self) -> None:
        output = live("", "delayq plain", "delayq *holding", "delayq timers", program="wrapped")
        self.assertEqual([round(seconds("due in ", time) / 3600) for _, time in items(output)],
                         [1, 2, 3], output)

    def test_the_time_can_be_given(self) -> None:
        output = live("items", "set $delayq_now = 20000000000", "delayq queue 1")
        self.assertIn("from $delayq_now", output)
        self.assertEqual([time for _, time in items(output)], ["held for 18.000s"])

    def test_it_survives_a_stop_anywhere_in_a_call(self) -> None:
        with tempfile.NamedTemporaryFile("w") as script:
            print("while phase == 1", "stepi 5", "delayq $queue", "set $steps++", "end",
                  sep="\n", file=script, flush=True)
            output = live("calls", "delete", "set $steps = 0", "set $queue = queue",
                          f"source {script.name}", "print $steps")
        steps = int(output.split()[-1])
        self.assertGreater(steps, 100)
        self.assertEqual(output.count("\nitems ("), steps, output[-2000:])
        self.assertIn("held by thread 1, in a call", output)

    def test_it_says_so_if_the_items_are_being_moved(self) -> None:
        with tempfile.NamedTemporaryFile() as core:
            # As it is between a move by mremap and the store of the new address.
            live("calls", "delete", "catch syscall mremap", "continue", "continue",
                 "delete", "set var queue->store.arrays.slots.base = 8", f"gcore {core.name}")
            output = gdb(SOURCE, "delayq queue", program="stuck", core=core.name)
        self.assertIn("held by thread 1, in a call", output)
        self.assertIn("unreadable: a call is moving them", output)

    def test_each_wrong_argument_has_its_message(self) -> None:
        wrong = {"": "Usage:", "none": "is NULL", "queue": "has been destroyed",
                 "&queue": "must be a delayq *", "own_slot": "must be a delayq *",
                 "8": "cannot be read", "(void *) main": "is not a queue",
                 "(delayq *) 8": "cannot be read", "nameless": "No symbol",
                 "other many": "syntax error"}
        commands = (f"delayq {argument}" for argument in wrong)
        messages = live("destroyed", "echo ===\\n", *commands).split("===\n")[1].splitlines()
        self.assertEqual(len(messages), len(wrong), messages)
        for message, expected in zip(messages, wrong.values()):
            self.assertIn(expected, message)
        self.assertIn("no process or core", gdb(SOURCE, "delayq queue", program="stuck"))

    def test_it_says_so_if_the_library_is_stripped(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            library = BUILD / "libdelayq.so"
            subprocess.run(["strip", "-o", f"{folder}/{library.readlink()}", library], check=True)
            output = gdb(SOURCE, f"set environment LD_LIBRARY_PATH {folder}", "break staged",
                         "run items", "delayq queue", program="stuck")
        self.assertIn("no debug information for libdelayq", output)
