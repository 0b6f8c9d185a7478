"""One real server for all of the client's tests."""

import pytest
import urllib3

from notifykit_client import NotifyKit
from ops.demo.fakes import HOST, Services, service_settings, start
from tests.support.deployment import new_deployment
from tests.support.receiver import Reply


@pytest.fixture(scope="package")
def services():
    """The URL of the demo's stand-in for Twilio, FCM, push services and Slack."""
    return f"http://{HOST}:{start(Services)}"


@pytest.fixture(scope="package")
def server(request, tmp_path_factory, services):
    env = {"NOTIFYKIT_HOLD_HOURS": 0.0005, **service_settings(services)}
    return new_deployment(request, tmp_path_factory.mktemp("client"), **env).up()


@pytest.fixture(scope="package")
def account(server):
    return server.create_tenant().tenant


@pytest.fixture
def live(server, account):
    return NotifyKit(server.url, account["apiKey"])


@pytest.fixture
def sandbox(server, account):
    return NotifyKit(server.url, account["testApiKey"])


@pytest.fixture
def campaign(request):
    """Return a campaign name that tells a test's jobs from those of the others."""
    return request.node.name[:100]


@pytest.fixture
def proxy(make_receiver, server):
    """Stands before the server. A test can wrap `forward` to lose or delay a reply."""

    def forward(request):
        url, headers = server.url + request.target, dict(request.headers)
        reply = urllib3.request(request.method, url, body=request.body, headers=headers, retries=False)
        return Reply(reply.status, body=reply.data)

    proxy = make_receiver()
    proxy.respond = proxy.forward = forward
    return proxy
