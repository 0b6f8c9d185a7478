"""Every wait between tries. Each is written for the default NOTIFYKIT_RETRY_BASE_SECONDS, and scales with it."""

import random
from datetime import timedelta

from django.conf import settings

from jobs.models import Job
from jobs.options import Priority

DEFAULT_BASE = 120
FIRST_PROBE = 2
LAST_PROBE = 50
SLOW_DOWN = 1
QUOTA = 3600
LONGEST_AFTER_POSSIBLE_SEND = 600
LONGEST_DEFERRAL = 3600
LONGEST_BACKOFF = 6 * 3600
MAX_RETRY_AFTER = 3600  # Not scaled: it limits what the far side asks for.
MAX_EXPONENT = 20  # Far past every cap, and short of overflowing.


def scaled(seconds: float) -> timedelta:
    return timedelta(seconds=seconds * settings.RETRY_BASE_SECONDS / DEFAULT_BASE)


def after_attempt(job: Job) -> timedelta:
    """Return the wait of a job that has just spent an attempt. Each is four times the last."""
    wait = min(first_wait(job) * 4 ** min(job.attempts - 1, MAX_EXPONENT), LONGEST_BACKOFF)
    return min(scaled(wait), timedelta(seconds=LONGEST_BACKOFF))


def after_deferral(job: Job) -> timedelta:
    """Return the wait for a recipient who cannot take the message yet. Each is twice the last."""
    return scaled(min(first_wait(job) * 2 ** min(job.waits, MAX_EXPONENT), LONGEST_DEFERRAL))


def after_brief_failure(job: Job) -> timedelta:
    """Return the short wait of a job that failed through no fault of its own, while others got through."""
    return scaled(min(SLOW_DOWN * 2 ** min(job.waits, MAX_EXPONENT), LAST_PROBE))


def after_possible_send(job: Job) -> timedelta:
    """Return the wait of a job that may have arrived, in an outage. Each try could be one more copy."""
    return scaled(min(FIRST_PROBE * 2 ** min(job.waits, MAX_EXPONENT), LONGEST_AFTER_POSSIBLE_SEND))


def first_wait(job: Job) -> float:
    return DEFAULT_BASE * random.uniform(1, 1.2) / (8 if job.priority == Priority.CRITICAL else 1)


def before_probe(down_for: timedelta, *, at_least: float = FIRST_PROBE) -> timedelta:
    """Return the wait before a destination is tried again. The longer it has been down, the longer the wait."""
    return min(max(down_for / 2, scaled(at_least)), scaled(LAST_PROBE))


def as_asked(seconds: float) -> timedelta:
    return timedelta(seconds=min(seconds, MAX_RETRY_AFTER))
