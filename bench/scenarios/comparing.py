"""NotifyKit beside the usual design, on the same PostgreSQL and Redis."""

from typing import NamedTuple

from bench import rates
from bench.load import EMAIL, load_on
from bench.registry import Figure, scenario
from bench.scenarios.waits import idle, probes
from bench.stack import Stack, stop
from tests.support.ports import free_port


class Run(NamedTuple):
    single: float
    batch: float
    slow: float
    tls_single: float
    tls_batch: float
    latency: float
    latency_p99: float
    fair: float


async def run(stack: Stack, url: str, busy: str, quiet: str) -> Run:
    async with load_on(url) as load:
        latency, latency_p99 = await idle(load, busy)
        single = await rates.single(load, busy, stack.scaled(3000))
        slow = await rates.slow(load, busy, stack.scaled(1000))
        batch = await rates.batch(load, busy, stack.scaled(10_000))
    async with load_on(url, stack.authority.server_context()) as load:
        await load.warm_up(busy)
        tls_single = await rates.single(load, busy, stack.scaled(3000))
        tls_batch = await rates.batch(load, busy, stack.scaled(10_000))
    async with load_on(url) as load:
        await load.backlog(busy, stack.scaled(5000), "/slow")
        _, fair = await load.percentiles(await probes(load, quiet))
    return Run(single, batch, slow, tls_single, tls_batch, latency, latency_p99, fair)


async def email_rates(stack: Stack) -> tuple[float, float]:
    port = free_port()
    server = stack.start(NOTIFYKIT_RESEND_URL=f"http://127.0.0.1:{port}")
    async with load_on(server.url) as load:
        await load.receiver.listen(port)
        by_api, by_smtp = server.create_tenant("Resend").key, server.create_tenant("SMTP").key
        smtp = {"type": "SMTP", "host": "127.0.0.1", "port": await load.receiver.listen_for_smtp(), "security": "none"}
        await load.call(by_api, "POST", "providers", {"type": "RESEND", "apiKey": "re_benchmark_only"})
        await load.call(by_smtp, "POST", "providers", smtp)
        await load.warm_up(by_api)
        api_rate = await rates.batch(load, by_api, stack.scaled(10_000), EMAIL)
        smtp_rate = await rates.batch(load, by_smtp, stack.scaled(3000), EMAIL)
    stop(server)
    return api_rate, smtp_rate


@scenario(only="production", rounds=3)
async def compare(stack: Stack) -> list[Figure]:
    """The baseline, the production set-up and the embedded one, one after another. It also draws the manual's chart."""
    with stack.baseline() as url:
        base = await run(stack, url, "busy", "quiet")

    server = stack.start()
    ours = await run(stack, server.url, server.create_tenant("Busy").key, server.create_tenant("Quiet").key)
    stop(server)
    email, smtp = await email_rates(stack)

    server = stack.start(embedded=True)
    key = server.create_tenant().key
    async with load_on(server.url) as load:
        await load.warm_up(key)
        single = await rates.single(load, key, stack.scaled(3000))
        batch = await rates.batch(load, key, stack.scaled(10_000))

    units = {"latency": "ms", "latency_p99": "ms", "fair": "ms"}
    return [
        *(
            Figure(f"{name}, {side}", getattr(figures, name), units.get(name, "/s"))
            for name in Run._fields
            for side, figures in (("baseline", base), ("production", ours))
        ),
        Figure("single, embedded", single, "/s"),
        Figure("batch, embedded", batch, "/s"),
        Figure("email to a provider", email, "/s"),
        Figure("email over SMTP", smtp, "/s"),
        Figure("single, of the baseline's", ours.single / base.single, "×", at_least=2.75),
        Figure("batch, of the baseline's", ours.batch / base.batch, "×", at_least=8),
        Figure("single over TLS, of the baseline's", ours.tls_single / base.tls_single, "×", at_least=2.75),
        Figure("batch over TLS, of the baseline's", ours.tls_batch / base.tls_batch, "×", at_least=8),
        Figure("slow, of the baseline's", ours.slow / base.slow, "×", at_least=1.5),
        Figure("latency p50, of the baseline's", ours.latency / base.latency, "×", at_most=1.1),
        Figure("latency p99, of our p50", ours.latency_p99 / ours.latency, "×", at_most=2),
        Figure("fair p99, the baseline's of ours", base.fair / ours.fair, "×", at_least=400),
        Figure("embedded single, of the baseline's", single / base.single, "×", at_least=1),
        Figure("embedded batch, of the baseline's", batch / base.batch, "×", at_least=3),
        Figure("email to a provider, of our batch", 100 * email / ours.batch, "%", at_least=70),
    ]
