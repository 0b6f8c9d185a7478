"""The Remove button of a subscriber's devices."""

from uuid import UUID

from django.http import HttpResponse
from django.urls import path

from dashboard.access import TenantRequest, redirect_to, tenant_action
from dashboard.views.subscribers import get_subscriber
from push.devices import remove_device
from push.targets import ADDRESS


@tenant_action
def remove(request: TenantRequest, subscriber_pk: UUID) -> HttpResponse:
    subscriber, address = get_subscriber(request, subscriber_pk), request.POST.get("device", "")
    removed = ADDRESS.fullmatch(address) and remove_device(subscriber, address)
    message = "Removed the device." if removed else "They no longer have that device."
    return redirect_to(request, "subscriber", subscriber.id, message=message)


urlpatterns = [path("subscribers/<uuid:subscriber_pk>/devices/remove/", remove, name="subscriber_device_remove")]
