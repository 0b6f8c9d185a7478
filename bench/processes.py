"""Read the memory and CPU time that a process uses from /proc."""

import os
import re
from contextlib import suppress
from pathlib import Path


def peak_megabytes(pid: int) -> float:
    return status_megabytes(pid, "VmHWM")


def megabytes(pid: int) -> float:
    """Return the resident memory of a process or of the largest of its children."""
    return max([status_megabytes(pid, "VmRSS"), *map(megabytes, children(pid))])


def proportional_megabytes(pid: int) -> float:
    """Return the PSS of a process and its children, in which a shared page counts once."""
    kilobytes = int(re.findall(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[0])
    return kilobytes / 1024 + sum(map(proportional_megabytes, children(pid)))


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process and its children, living and dead."""
    while True:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        with suppress(FileNotFoundError, ProcessLookupError):  # A child has just ended, so its time has moved to this.
            return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children(pid)))


def children(pid: int) -> list[int]:
    return [
        int(child) for listed in Path(f"/proc/{pid}").glob("task/*/children") for child in listed.read_text().split()
    ]


def status_megabytes(pid: int, field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024
