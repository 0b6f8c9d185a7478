from dashboard.console import dead_letters, log, tenants  # noqa: F401
