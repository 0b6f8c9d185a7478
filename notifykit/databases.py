"""Django's settings for each of the two databases."""

from pathlib import Path
from typing import Any

from notifykit.environment import require_ascii_host

PERSISTENT = {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}


def sqlite(path: Path) -> dict[str, Any]:
    return {
        "ENGINE": "notifykit.core.db.sqlite",
        "NAME": str(path),
        "OPTIONS": {
            # FULL syncs every commit, so that an accepted job survives a power cut.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
        },
        **PERSISTENT,
    }


def postgresql(url: str, *, lease_seconds: float) -> dict[str, Any]:
    """Return the settings for a PostgreSQL URL, or raise ValueError.

    libpq reads the URL. django-environ's `db_url_config` would misread a socket's folder, and a + in a name.
    """
    # Imported here because the embedded set-up starts faster without it.
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        params = conninfo_to_dict(url) if url.startswith(("postgres://", "postgresql://")) else {}
    except ProgrammingError:
        params = {}
    # An unencoded @ or / in the password spills the rest of it into parts that error messages quote.
    if not params.get("dbname") or "@" in f"{params.get('host')}{params['dbname']}":
        raise ValueError("must look like postgres://user:password@host:5432/database, with the password URL-encoded")
    for host in str(params.get("host")).split(","):
        if not host.startswith("/"):  # A path is a socket's folder.
            require_ascii_host(host)

    # A frozen process must not keep its row locks for longer than it keeps its jobs.
    idle_ms = round(max(lease_seconds, 10) * 1000)
    # JIT compiles any query that looks costly, which takes longer than running any of ours.
    server_options = f"-c jit=off -c idle_in_transaction_session_timeout={idle_ms} {params.pop('options', '')}".strip()
    return {
        "ENGINE": "notifykit.core.db.postgresql",
        "NAME": params.pop("dbname"),
        "USER": params.pop("user", ""),
        "PASSWORD": params.pop("password", ""),
        "HOST": params.pop("host", ""),
        "PORT": params.pop("port", ""),
        "OPTIONS": {
            "application_name": "notifykit",
            "connect_timeout": 3,
            "keepalives_idle": 5,
            "keepalives_interval": 2,
            "keepalives_count": 3,
            "target_session_attrs": "read-write",  # In a failover, a read-only server counts as unavailable.
            "tcp_user_timeout": 11_000,
            "options": server_options,
            **params,
        },
        **PERSISTENT,
    }
