"""Email by SMTP, in and out, beside the quickest way of each."""

import ssl
import threading

from bench import rates
from bench.load import EMAIL, Load, load_on
from bench.registry import Figure, scenario
from bench.stack import Stack
from tests.support.nameserver import Nameserver
from tests.support.ports import free_port


async def set_up_signing(load: Load, key: str, tls: ssl.SSLContext, nameserver: Nameserver) -> None:
    server = {"host": "127.0.0.1", "port": await load.receiver.listen_for_smtp(tls), "security": "starttls"}
    await load.call(key, "POST", "providers", {"type": "SMTP", **server, "username": "bench", "password": "benchmark"})
    await load.call(key, "POST", "domains", {"domain": "shop.example"})
    record = (await load.call(key, "POST", "domains/shop.example/dkim"))["record"]
    nameserver.publish("TXT", record["name"], record["value"])
    await load.call(key, "POST", "domains/shop.example/verify")


@scenario()
async def smtp(stack: Stack) -> list[Figure]:
    """Signed email over STARTTLS beside email to a hosted provider, and SMTP submission beside `single`."""
    nameserver = stack.cleanup.enter_context(Nameserver())
    threading.Thread(target=nameserver.serve_forever, daemon=True).start()
    stack.cleanup.callback(nameserver.shutdown)
    resend_port, smtp_port = free_port(), free_port()
    server = stack.start(
        NOTIFYKIT_RESEND_URL=f"http://127.0.0.1:{resend_port}",
        NOTIFYKIT_SMTP_PORT=str(smtp_port),
        NOTIFYKIT_DNS_SERVER=nameserver.env["NOTIFYKIT_DNS_SERVER"],
    )
    if stack.production:
        server.spawn("smtp").wait_for_log("SMTP submission is on")
    hosted_key, signing_key = server.create_tenant("Resend").key, server.create_tenant("SMTP").key
    async with load_on(server.url) as load:
        await load.receiver.listen(resend_port)
        await load.call(hosted_key, "POST", "providers", {"type": "RESEND", "apiKey": "re_benchmark_only"})
        await set_up_signing(load, signing_key, stack.authority.server_context(), nameserver)
        await load.warm_up(hosted_key)
        single = await rates.single(load, hosted_key, stack.scaled(3000))
        submitting = load.submit(hosted_key, smtp_port, stack.scaled(3000), connections=rates.CONNECTIONS)
        submitted = await rates.rate_of(load, submitting)
        hosted = await rates.batch(load, hosted_key, stack.scaled(10_000), EMAIL)
        signed = await rates.batch(load, signing_key, stack.scaled(10_000), EMAIL)
    return [
        Figure("email to a provider", hosted, "/s"),
        Figure("signed email over STARTTLS", signed, "/s"),
        Figure("signed, of the provider's", 100 * signed / hosted, "%", at_least=50),
        Figure("single", single, "/s"),
        Figure("submission", submitted, "/s"),
        Figure("submission, of single", 100 * submitted / single, "%", at_least=50),
    ]
