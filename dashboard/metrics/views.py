from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from dashboard.metrics.families import Installation
from notifykit.core.outages import is_outage, note_outage


@never_cache
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        return refusal(404, "Metrics are off. NOTIFYKIT_METRICS_TOKEN turns them on.")
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not constant_time_compare(token.strip(), settings.METRICS_TOKEN):
        return refusal(401, "Send NOTIFYKIT_METRICS_TOKEN as a bearer token.", {"WWW-Authenticate": "Bearer"})
    try:
        return HttpResponse(generate_latest(Installation()), content_type=CONTENT_TYPE_PLAIN_0_0_4)
    except Exception as error:
        if not is_outage(error):
            raise
        note_outage(error)
        return refusal(503, "The database is unavailable.")


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> HttpResponse:
    return HttpResponse(f"{message}\n", status=status, content_type="text/plain; charset=utf-8", headers=headers)
