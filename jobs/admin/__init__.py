from jobs.admin import pauses  # noqa: F401
