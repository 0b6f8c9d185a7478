"""Settings of the interpreter and its allocator, for a process that runs for a long time."""

import ctypes
import gc
import mmap
import platform
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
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


# The process's limit on open files, and how much of it clients may take.

KEPT_FOR_OURSELVES = 640  # 160 sends, 256 idle connections to receivers, and each thread's database files.
MAX_FOR_CLIENTS = 10_000
WHEN_UNLIMITED = 24_576  # macOS reports no hard limit, and may refuse more than this.


def raise_file_limit() -> None:
    """Raise the soft limit on open files to the hard one, where the system allows it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, WHEN_UNLIMITED) if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def descriptors_for_clients() -> int:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return MAX_FOR_CLIENTS
    return min(max(limit - KEPT_FOR_OURSELVES, limit // 4), MAX_FOR_CLIENTS)


# Stopping on a signal.


def catch_stop_signals() -> Callable[[], bool]:
    """Give a function that says whether SIGTERM or Ctrl-C has come. A second Ctrl-C ends the process at once."""
    caught = []

    def catch(number: int, frame: object) -> None:
        caught.append(number)
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    signal.signal(signal.SIGINT, catch)
    signal.signal(signal.SIGTERM, catch)
    return lambda: bool(caught)
