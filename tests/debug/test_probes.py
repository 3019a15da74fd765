"""Attaches to each static probe. gdb does it, as tracers need privileges."""

import tempfile
import unittest

from debugger import gdb, lines_after

ITEM = "%lu %lu %lu %ld"
PROBES = {"offer": ITEM, "move": ITEM, "remove": ITEM, "done": ITEM, "deliver": ITEM + " %ld",
          "rearm": "%lu %ld"}


class Probes(unittest.TestCase):
    maxDiff = None

    def test_each_change_fires_its_probe_once_with_its_arguments(self) -> None:
        commands = []
        for name, layout in PROBES.items():
            arguments = ", ".join(f"$_probe_arg{i}" for i in range(layout.count("%")))
            commands += [f"break -probe-stap delayq:{name}", "commands", "silent",
                         f'printf "probe {name} {layout}\\n", {arguments}', "continue", "end"]
        with tempfile.NamedTemporaryFile("w") as script, tempfile.NamedTemporaryFile("r") as log:
            print(*commands, sep="\n", file=script, flush=True)
            output = gdb(f"start {log.name}", f"source {script.name}", "continue", program="probed")
            expected = log.read().splitlines()
        self.assertIn("exited normally", output)
        self.assertEqual({line.split()[0] for line in expected}, set(PROBES))
        self.assertEqual(lines_after("probe ", output), expected, output[:2000])
