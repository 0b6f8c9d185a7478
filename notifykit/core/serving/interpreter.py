"""Settings of the interpreter and its allocator, for a process that runs for a long time."""

import ctypes
import gc
import mmap
import platform
import sys
import time
from pathlib import Path

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From malloc.h.
MEMORY_FILE = Path("/proc/self/statm")
GROWTH_BYTES = 32 * 2**20
WATCH_SECONDS = 5


def tune_interpreter() -> None:
    """For a process that is about to serve or send on many threads, with everything imported."""
    # A thread that comes back from the database waits this long for one that is computing. The default is 5 ms.
    sys.setswitchinterval(0.001)
    gc.freeze()  # A full collection would otherwise walk every module, and stop all threads for a tenth of a second.
    gc.set_threshold(10_000)
    if GLIBC:
        # Left alone, glibc raises these to fit the largest block it has seen, and each thread's arena keeps that much.
        GLIBC.mallopt(M_MMAP_THRESHOLD, 2**20)
        GLIBC.mallopt(M_TRIM_THRESHOLD, 2 * 2**20)


def release_memory() -> None:
    """Collect cycles and return free pages to the system. The collector itself counts objects, not their bytes."""
    gc.collect()
    if GLIBC:
        GLIBC.malloc_trim(0)


class MemoryWatch:
    """Releases memory while the process is well above its smallest size. psycopg leaves large results in cycles."""

    def __init__(self) -> None:
        self.smallest, self.next_look = sys.maxsize, 0.0

    def check(self) -> None:
        if time.monotonic() < self.next_look or not MEMORY_FILE.exists():
            return
        self.next_look = time.monotonic() + WATCH_SECONDS
        resident = int(MEMORY_FILE.read_text().split()[1]) * mmap.PAGESIZE
        self.smallest = min(self.smallest, resident)
        if resident > self.smallest + GROWTH_BYTES:
            release_memory()
