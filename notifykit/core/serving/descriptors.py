"""The process's limit on open files, and how much of it clients may take."""

import resource
from contextlib import suppress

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
