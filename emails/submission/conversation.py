"""One client's SMTP conversation: its login, its envelopes, and the replies that it gets."""

import asyncio
import logging
import re
import ssl
from collections.abc import Callable, Sequence
from functools import partial
from ipaddress import ip_address
from tempfile import SpooledTemporaryFile
from typing import Any, Protocol, TypeVar
from uuid import UUID

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session, TLSSetupException, syntax
from django.conf import settings

from emails.message import Mailbox, parse_mailbox
from emails.mime.parts import CRLF, with_crlf
from emails.submission.intake import MAX_ENVELOPE_RECIPIENTS, MAX_MESSAGE_BYTES, submit
from jobs.idempotency import Receipt
from notifykit.core.db.outages import is_outage, log_outage
from notifykit.core.errors import Refusal
from notifykit.environment import host_of
from tenants.keys import authenticate

END = b"\r\n.\r\n"
IN_MEMORY_BYTES = 64 * 1024
COMMAND_SECONDS = 600  # For a whole message too.
LOGIN_SECONDS = 30
BYTES_BEFORE_LOGIN = 8 * 1024
CALL_LIMITS = {"AUTH": 6, "*": 2**62}
MAX_REPLY = 500
MAX_IDS_IN_REPLY = 10

CODES_BY_STATUS = {401: "530 5.7.0", 403: "550 5.7.1", 413: "552 5.3.4", 429: "451 4.7.1"}
BAD_INPUT = "554 5.6.0"
TOO_LARGE = f"552 5.3.4 The message is larger than {MAX_MESSAGE_BYTES // 2**20} MB"
AUTH_PARAMETER = re.compile(r" AUTH=\S*", re.IGNORECASE)

Result = TypeVar("Result")
logger = logging.getLogger(__name__)


class Host(Protocol):
    """What a conversation needs from its server."""

    def admit(self, conversation: "Conversation") -> None: ...

    def forget(self, conversation: "Conversation") -> None: ...

    def limit_spooled(self) -> None: ...

    async def run(self, conversation: "Conversation", work: Callable[[], Result], *, size: int = 0) -> Result: ...


class Upload:
    """A message as it arrives. Past the size limit, it is read to its end and not kept."""

    def __init__(self) -> None:
        self.file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self.size = 0
        self.tail = CRLF  # The end of the DATA command, so that an empty message ends too.
        self.ended = asyncio.Event()

    @property
    def is_too_large(self) -> bool:
        return self.size > MAX_MESSAGE_BYTES + MAX_MESSAGE_BYTES // 50  # Doubled dots do not count.

    def add(self, data: bytes) -> bytes:
        """Take the next bytes, and return any that come after the message."""
        seen = self.tail + data
        end = seen.find(END)
        taken = len(data) if end < 0 else end + len(END) - len(self.tail)
        self.size, self.tail = self.size + taken, seen[1 - len(END) :]
        if not self.is_too_large:
            self.file.write(data[:taken])
        if end >= 0:
            self.ended.set()
        return data[taken:]

    def read(self) -> bytes:
        """Return the message as its sender wrote it, with CRLF at the end of each line."""
        self.file.seek(0)
        lines = with_crlf(CRLF + self.file.read(self.size - len(b".\r\n")))
        return lines.replace(b"\r\n..", b"\r\n.").removeprefix(CRLF)


class Conversation(SMTP):
    """aiosmtpd speaks the protocol, except that a message goes past its reader, in blocks, into an `Upload`.

    Its reader would refuse the long lines that many programs write, and keep every line of every client in memory.
    """

    # Several clients insist on these very words.
    AuthLoginUsernameChallenge = "Username:"
    AuthLoginPasswordChallenge = "Password:"

    def __init__(self, host: Host, peer: str, tls: ssl.SSLContext | None, *, is_encrypted: bool) -> None:
        self.host, self.peer = host, peer
        self.tenant_id: UUID | None = None
        self.password = ""
        self.upload: Upload | None = None
        self.is_storing = False
        self.bytes_before_login = 0
        super().__init__(
            Hooks(),
            hostname=host_of(settings.PUBLIC_URL),
            ident="NotifyKit",
            data_size_limit=MAX_MESSAGE_BYTES,
            timeout=COMMAND_SECONDS,
            command_call_limit=CALL_LIMITS,
            tls_context=None if is_encrypted else tls,
            auth_require_tls=not (is_encrypted or is_loopback(peer)),
            authenticator=unchecked_login,
            loop=asyncio.get_running_loop(),
        )

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if self.session is None:  # It is called again after STARTTLS, and never if a first handshake fails.
            self.login_timer = self.loop.call_later(LOGIN_SECONDS, self.hang_up, "No login came in time")
        super().connection_made(transport)
        self.host.admit(self)

    def connection_lost(self, error: Exception | None) -> None:
        self.login_timer.cancel()
        super().connection_lost(error)
        self.host.forget(self)

    def data_received(self, data: bytes) -> None:
        if self.tenant_id is None:
            self.bytes_before_login += len(data)
            if self.bytes_before_login > BYTES_BEFORE_LOGIN:
                return self.hang_up("Too much came before a login")
        if self.upload and not self.upload.ended.is_set():
            data = self.upload.add(data)
            if self.upload.size > IN_MEMORY_BYTES:
                self.host.limit_spooled()
        return super().data_received(data)

    def hang_up(self, reason: str) -> None:
        if isinstance(self.transport, asyncio.WriteTransport) and not self.transport.is_closing():
            self.transport.write(f"421 4.3.2 {reason}\r\n".encode())
            self.transport.abort()  # Closing would wait for a client that does not read.
        self.connection_lost(None)  # In the middle of a TLS handshake, nothing else would call it.

    @syntax("AUTH <mechanism>")
    async def smtp_AUTH(self, arg: str) -> None:
        mechanism, blank, rest = (arg or "").partition(" ")
        await super().smtp_AUTH(mechanism.upper() + blank + rest)  # .NET writes it in lower case.

    async def auth_PLAIN(self, _: Any, args: list[str]) -> AuthResult:
        return await self.checked(await super().auth_PLAIN(_, args))

    async def auth_LOGIN(self, _: Any, args: list[str]) -> AuthResult:
        return await self.checked(await super().auth_LOGIN(_, args))

    async def checked(self, login: AuthResult) -> AuthResult:
        """Check a login that has been read. aiosmtpd's own hook for that cannot wait for the database."""
        if not isinstance(login.auth_data, LoginPassword):
            return login
        password = login.auth_data.password.decode(errors="replace").strip()
        try:
            key = await self.host.run(self, partial(authenticate, password))
        except Refusal as refusal:
            reason = str(refusal) if password else "The password must be an API key"
            return AuthResult(success=False, handled=False, message=reply("535 5.7.8", reason))
        except Exception as error:
            return AuthResult(success=False, handled=False, message=reply("454 4.7.0", explain_failure(error)))
        self.tenant_id, self.password = key.tenant_id, password
        self.login_timer.cancel()
        return AuthResult(success=True)

    @syntax("MAIL FROM: <address>", extended=" [SP <mail-parameters>]")
    async def smtp_MAIL(self, arg: str | None) -> None:
        await super().smtp_MAIL(arg and AUTH_PARAMETER.sub("", arg))  # Relays add it, and RFC 4954 lets us ignore it.

    @syntax("DATA")
    async def smtp_DATA(self, arg: str) -> None:
        session, envelope = self.session, self.envelope
        if not (session and session.authenticated and envelope and envelope.rcpt_tos):
            await self.push("503 5.5.1 No recipient has been accepted")
            return
        upload = self.upload = Upload()
        self.envelope = Envelope()
        try:
            await self.push("354 End the message with <CR><LF>.<CR><LF>")
            await upload.ended.wait()
            self.is_storing = True
            await self.push(await self.reply_to_message(envelope, upload))
        finally:
            upload.file.close()
            self.upload, self.is_storing = None, False

    async def reply_to_message(self, envelope: Envelope, upload: Upload) -> str:
        def store() -> str:
            data = upload.read()
            if len(data) > MAX_MESSAGE_BYTES:
                return TOO_LARGE
            key = authenticate(self.password)  # Again, because a connection can outlast its key.
            recipients = [Mailbox("", address) for address in envelope.rcpt_tos]
            return confirmation(submit(key, envelope.mail_from or "", recipients, data))

        try:
            return TOO_LARGE if upload.is_too_large else await self.host.run(self, store, size=upload.size)
        except Refusal as refusal:
            return reply(CODES_BY_STATUS.get(refusal.status, BAD_INPUT), str(refusal))


class Hooks:
    """aiosmtpd calls these once it has checked a command's syntax and its place in the conversation."""

    async def handle_EHLO(
        self, server: SMTP, session: Session, envelope: Envelope, hostname: str, offers: list[str]
    ) -> list[str]:
        session.host_name = hostname
        return ["\r\n".join(offers)]  # One packet.

    async def handle_MAIL(
        self, server: SMTP, session: Session, envelope: Envelope, address: str, options: list[str]
    ) -> str:
        if not session.authenticated:
            return "530 5.7.0 Log in first, with an API key as the password. Except on loopback, that needs TLS"
        envelope.mail_from = address
        return "250 2.1.0 OK"

    async def handle_RCPT(
        self, server: SMTP, session: Session, envelope: Envelope, address: str, options: list[str]
    ) -> str:
        try:
            mailbox = parse_mailbox(address)
        except ValueError as error:
            return reply("553 5.1.3", f"{address}: {error}")
        if mailbox.key not in map(str.lower, envelope.rcpt_tos):
            if len(envelope.rcpt_tos) >= MAX_ENVELOPE_RECIPIENTS:
                return f"452 4.5.3 Too many recipients: a message takes {MAX_ENVELOPE_RECIPIENTS} at a time"
            envelope.rcpt_tos.append(mailbox.address)
        return "250 2.1.5 OK"

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, TLSSetupException | ConnectionError):
            return "421 4.4.2 The connection failed"
        return reply("451 4.3.0", explain_failure(error))


def is_loopback(address: str) -> bool:
    return ip_address(address).is_loopback


def unchecked_login(server: SMTP, session: Session, envelope: Envelope, mechanism: str, login: Any) -> AuthResult:
    return AuthResult(success=False, auth_data=login)


def explain_failure(error: Exception) -> str:
    if is_outage(error):
        log_outage(error)
        return "The database is unavailable. Try again shortly"
    logger.error("Unexpected error in an SMTP conversation", exc_info=error)
    return "Something went wrong on our side. The server's log has the cause"


def confirmation(receipts: Sequence[Receipt]) -> str:
    verb = "Already queued" if all(receipt.duplicate for receipt in receipts) else "Queued"
    ids = " ".join(str(receipt.job_id) for receipt in receipts[:MAX_IDS_IN_REPLY])
    more = f" and {len(receipts) - MAX_IDS_IN_REPLY} more" if len(receipts) > MAX_IDS_IN_REPLY else ""
    return f"250 2.0.0 {verb} as {ids}{more}"


def reply(codes: str, text: str) -> str:
    """Return one line of ASCII, whatever the text quotes."""
    return f"{codes} {re.sub(r'[^ -~]', '?', text)}"[:MAX_REPLY]
