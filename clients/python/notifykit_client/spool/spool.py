import atexit
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from notifykit_client.client import NotifyKit
from notifykit_client.errors import ApiError, Unreachable
from notifykit_client.messages import Event, Message
from notifykit_client.sending import Request, request_for, request_for_batch, request_for_event, request_for_trigger
from notifykit_client.spool.database import connection_lock
from notifykit_client.spool.flusher import Flusher, logger
from notifykit_client.spool.queue import Claim, Entry, Queue, fingerprint
from notifykit_client.transport import backoff
from notifykit_client.triggers import Trigger

MAX_HOLD_SECONDS = 3600
POLL_SECONDS = 0.25


class Spool:
    """Stores messages in a file, and hands them to NotifyKit in order whenever it is available.

    It logs warnings, never errors: a site that emails its errors would otherwise feed the spool its own refusals.
    """

    def __init__(
        self,
        client: NotifyKit,
        path: str | os.PathLike[str],
        *,
        background: bool = True,
        on_refused: Callable[[Entry], object] | None = None,
    ) -> None:
        self.last_error: ApiError | Unreachable | None = None
        self._transport, self._on_refused, self._background = client.transport, on_refused, background
        self._queue = Queue(Path(path).expanduser().resolve(), fingerprint(client.transport.key))
        self._failures = 0
        self._flusher: Flusher | None = None
        if others := self.other_keys():
            logger.warning("%s holds messages of other API keys, not sent with this one: %s. See adopt()", path, others)
        self._wake()
        atexit.register(self.close)

    def send(self, message: Message) -> int:
        """Store a message, and return its entry's id once it is on disk. This never waits for the network."""
        return self._store(request_for(message))

    def send_batch(self, messages: Iterable[Message], *, idempotency_key: str | None = None) -> int:
        return self._store(request_for_batch(messages, idempotency_key))

    def publish(self, event: Event) -> int:
        return self._store(request_for_event(event))

    def trigger(self, trigger: Trigger) -> int:
        return self._store(request_for_trigger(trigger))

    def flush(self, timeout: float = 30) -> bool:
        """Send from this thread, retrying until `timeout`. Return True if nothing is left waiting."""
        deadline = time.monotonic() + timeout
        while (wait := self._step()) is not None:
            left = deadline - time.monotonic()
            if wait and left <= 0:
                return False
            time.sleep(max(0, min(wait, left)))
        return True

    def waiting(self) -> int:
        return self._queue.count_waiting()

    def refused(self) -> list[Entry]:
        return self._queue.refused()

    def retry(self, entry_id: int) -> None:
        """Put a refused message at the back of the queue."""
        if not self._queue.requeue(entry_id):
            raise LookupError(f"No refused message has the id {entry_id}")
        self._wake()

    def drop(self, entry_id: int) -> None:
        if not self._queue.drop(entry_id):
            raise LookupError(f"No refused message has the id {entry_id}")

    def other_keys(self) -> dict[str, int]:
        """Return how many messages other API keys have in the file, by each key's fingerprint."""
        return self._queue.other_owners()

    def adopt(self, key_fingerprint: str) -> int:
        """Take over the messages of a key that this one replaces, and return their number."""
        count = self._queue.adopt(key_fingerprint)
        self._wake()
        return count

    def close(self, timeout: float = 5) -> None:
        """Stop the background thread after a last try. What is left stays in the file."""
        atexit.unregister(self.close)
        self._background = False
        if self._flusher and self._flusher.pid == os.getpid():
            self._flusher.stop(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _store(self, request: Request) -> int:
        entry_id = self._queue.add(request)
        self._wake()
        return entry_id

    def _wake(self) -> None:
        if not self._background:
            return
        with connection_lock:
            if self._flusher is None or self._flusher.pid != os.getpid():  # A thread does not survive a fork.
                self._flusher = Flusher(self._step)
            self._flusher.woken.set()

    def _step(self) -> float | None:
        """Try the first message. Return how long to wait before the next step, or None if nothing is waiting."""
        claim = self._queue.claim()
        if not isinstance(claim, Claim):
            return claim and min(claim, POLL_SECONDS)
        try:
            self._transport.call_once("POST", *claim.request)
        except (ApiError, Unreachable) as error:
            if not (isinstance(error, ApiError) and is_refusal_of(claim.request, error)):
                return self._back_off(claim.id, error)
            if error.code == "duplicate":
                self._queue.remove(claim.id)
            elif entry := self._queue.mark_refused(claim.id, error):
                self._report(entry)
        else:
            self._queue.remove(claim.id)
        self._failures, self.last_error = 0, None
        return 0

    def _back_off(self, entry_id: int, error: ApiError | Unreachable) -> float:
        retry_after = (error.retry_after or 0) if isinstance(error, ApiError) else 0
        self._queue.hold(entry_id, min(retry_after, MAX_HOLD_SECONDS))  # In the file, so that every process obeys it.
        if str(error) != str(self.last_error):
            logger.warning("Messages are waiting in %s: %s", self._queue.file, error)
        self._failures, self.last_error = self._failures + 1, error
        return backoff(self._failures - 1)

    def _report(self, entry: Entry) -> None:
        logger.warning("Message %d was refused, and is kept aside in %s: %s", entry.id, self._queue.file, entry.error)
        try:
            if self._on_refused:
                self._on_refused(entry)
        except Exception:
            logger.warning("on_refused failed for message %d", entry.id, exc_info=True)


def is_refusal_of(request: Request, error: ApiError) -> bool:
    """Return True if the error is this request's own, so that those behind it need not wait."""
    # An unknown workflow, or an address that the key may not change. Any other 404 means a wrong URL.
    is_triggers_own = request.is_trigger and error.code in ("no_workflow", "insufficient_scope")
    return is_triggers_own or error.is_about_the_message
