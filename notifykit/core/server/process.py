"""Sets up a long-running process: its interpreter, its memory, its limit on open files and its stop signals."""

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
RELEASE_SHARE = 0.005  # Of a core, at most.

RESERVED_FILES = 640  # 160 sends, 256 idle connections, and each thread's database files.
MAX_CLIENT_FILES = 10_000
FALLBACK_FILE_LIMIT = 24_576  # macOS reports no hard limit, and may refuse more than this.


def tune_interpreter() -> None:
    """Prepare the interpreter to serve or send on many threads. Call it once everything is imported."""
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
        self.smallest, self.next_check = sys.maxsize, 0.0

    def check(self) -> None:
        if time.monotonic() < self.next_check or not MEMORY_FILE.exists():
            return
        self.next_check = time.monotonic() + WATCH_SECONDS
        resident = int(MEMORY_FILE.read_text().split()[1]) * mmap.PAGESIZE
        self.smallest = min(self.smallest, resident)
        if resident > self.smallest + GROWTH_BYTES:
            started = time.thread_time()
            release_memory()
            # What is in use, such as thousands of open streams, makes each collection slow and frees nothing.
            self.next_check = max(self.next_check, time.monotonic() + (time.thread_time() - started) / RELEASE_SHARE)


def raise_file_limit() -> None:
    """Raise the soft limit on open files to the hard one, where the system allows it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, FALLBACK_FILE_LIMIT) if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def descriptors_for_clients() -> int:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return MAX_CLIENT_FILES
    return min(max(limit - RESERVED_FILES, limit // 4), MAX_CLIENT_FILES)


def catch_stop_signals() -> Callable[[], bool]:
    """Return a function that says whether SIGTERM or Ctrl-C has come. A second Ctrl-C ends the process at once."""
    caught = []

    def catch(number: int, frame: object) -> None:
        caught.append(number)
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    signal.signal(signal.SIGINT, catch)
    signal.signal(signal.SIGTERM, catch)
    return lambda: bool(caught)
