"""Runs the programs of this folder under gdb."""

import os
import subprocess
from pathlib import Path

BUILD = Path(os.environ["BUILD"]).resolve()


def gdb(*commands: str, program: str, core: str = "") -> str:
    """Returns all that gdb and the program printed. gdb may call nothing in the process."""
    return subprocess.run(
        ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
         "-iex", "set may-call-functions off", "-iex", "set print thread-events off",
         *(word for command in commands for word in ("-ex", command)),
         BUILD / "debug" / program, *([core] if core else [])],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300).stdout


def lines_after(start: str, output: str) -> list[str]:
    return [line[len(start):] for line in output.splitlines() if line.startswith(start)]
