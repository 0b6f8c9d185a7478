"""Makes HTTP calls. Each has its own connection, so threads and forks can share a client. No redirect is followed."""

import json
import random
import re
import ssl
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPMessage, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from notifykit_client.errors import ApiError, NoReply, Unreachable

KEY = re.compile(r"nh_(test_)?[0-9a-f]{64}")
MISREAD_IN_HOSTS = set("ßς\u200c\u200d")  # The standard library follows IDNA 2003, which replaces or drops these.
JSON = "application/json"
MAX_REQUEST_BYTES = 20 * 2**20
MAX_RETRY_AFTER = 60  # The rate limit's window. A longer Retry-After is the caller's to wait out.


class Reply(NamedTuple):
    data: Any
    replayed: bool
    content: bytes = b""  # The JSON that `data` was read from, with its envelope.


def tls_context() -> ssl.SSLContext:
    """Return a context that verifies alike on every Python. By default, 3.13 rejects a plain `openssl req -x509` CA."""
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


class Transport:
    key_pattern = KEY
    key_problem = "The API key is malformed: it is nh_ or nh_test_, then 64 hex digits"

    def __init__(self, url: str, key: str, *, timeout: float, retries: int) -> None:
        self.key, self.timeout, self.retries = key.strip(), timeout, retries
        if not self.key_pattern.fullmatch(self.key):
            raise ValueError(self.key_problem)
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ValueError("The URL must be like https://notify.example.com, with no login or query")
        if set(parts.hostname) & MISREAD_IN_HOSTS:
            raise ValueError("Write the URL's host in punycode (xn--): Python would take it for another name")
        self.host, self.port = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
        self.root = parts.path.rstrip("/").removesuffix("/api/v1") + "/api/v1/"
        self.tls = tls_context() if parts.scheme == "https" else None

    def headers(self) -> dict[str, str]:
        return {"User-Agent": "notifykit-client", "X-API-Key": self.key}

    def call(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        idempotency_key: str | None = None,
        content_type: str = JSON,
        prefer: str | None = None,
    ) -> Reply:
        """Make a call, and retry it if it fails, unless it may have been carried out and is unsafe to do twice."""
        repeatable = method in ("GET", "PUT") or idempotency_key is not None
        failures = 0
        while True:
            try:
                return self.call_once(method, path, body, idempotency_key, content_type, prefer)
            except (ApiError, Unreachable) as error:
                retry_after = (error.retry_after or 0) if isinstance(error, ApiError) else 0
                if failures >= self.retries or retry_after > MAX_RETRY_AFTER or not may_retry(error, repeatable):
                    raise
                time.sleep(retry_after + backoff(failures))
                failures += 1

    def call_once(
        self,
        method: str,
        path: str,
        body: bytes | None,
        idempotency_key: str | None,
        content_type: str = JSON,
        prefer: str | None = None,
    ) -> Reply:
        if body and len(body) > MAX_REQUEST_BYTES:
            raise ApiError(413, "too_large", f"The request is larger than {MAX_REQUEST_BYTES // 2**20} MB")
        headers = self.headers() | {"Content-Type": content_type}
        if idempotency_key:
            headers["Idempotency-Key"] = idempotency_key
        if prefer:
            headers["Prefer"] = prefer
        with closing(self.connect()) as connection:
            try:
                with suppress(ConnectionError, ssl.SSLEOFError):  # A refusal can come before the body has all gone.
                    connection.request(method, self.root + path, body, headers)
                response = connection.getresponse()
                content = response.read()
            except (OSError, HTTPException) as error:
                raise NoReply(f"No reply from {self.host}:{self.port}: {type(error).__name__}") from None
        return self.read(response.status, response.headers, content)

    def connect(self) -> HTTPConnection:
        connection = (
            HTTPSConnection(self.host, self.port, timeout=self.timeout, context=self.tls)
            if self.tls
            else HTTPConnection(self.host, self.port, timeout=self.timeout)
        )
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            raise Unreachable(f"Cannot connect to {self.host}:{self.port}: {error}") from error
        return connection

    def read(self, status: int, headers: HTTPMessage, content: bytes) -> Reply:
        if status == 200 and headers.get_content_type() == "text/csv":
            return Reply(content, replayed=False)
        wait = headers.get("Retry-After", "")
        retry_after = float(wait) if wait.isdecimal() else None
        content = content.replace(self.key.encode(), b"[API key]")
        try:
            envelope = json.loads(content)
        except ValueError:
            envelope = None
        match envelope:
            case {"success": True, "data": data} if status < 300:
                return Reply(data, headers.get("Idempotent-Replayed") == "true", content)
            case {"success": False, "code": code, "error": message}:
                raise ApiError(status, code, message, envelope.get("details", []), retry_after, envelope.get("jobId"))
        what = "a redirect, which is not followed" if 300 <= status < 400 else "not NotifyKit's"
        message = f"The reply from {self.host}:{self.port} is {what}. Check the URL and any proxy"
        raise ApiError(status, "unexpected_reply", message, retry_after=retry_after)


def may_retry(error: ApiError | Unreachable, repeatable: bool) -> bool:
    if isinstance(error, ApiError):
        return error.status == 429 or (repeatable and (error.status == 408 or error.status >= 500))
    return repeatable or not isinstance(error, NoReply)


def backoff(failures: int) -> float:
    """Return a wait of up to 0.5, 1, 2 and at last 16 seconds, with jitter so that callers do not retry together."""
    return 0.5 * 2.0 ** min(failures, 5) * random.uniform(0.5, 1)
