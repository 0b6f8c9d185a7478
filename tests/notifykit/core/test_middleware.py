import pytest
from django.test import Client

BROWSER_HEADERS = {"Content-Security-Policy", "X-Frame-Options", "X-Content-Type-Options", "Referrer-Policy"}


@pytest.mark.parametrize(("path", "status"), [("/api/v1/notifications/jobs", 200), ("/api/v1/nothing", 404)])
def test_an_api_call_gets_no_session_and_no_browser_headers(api, settings, path, status):
    client = Client(headers={"X-API-Key": api.key, "Cookie": f"{settings.SESSION_COOKIE_NAME}=abcdefghij"})

    reply = client.get(path)

    assert reply.status_code == status
    assert set(reply.headers) - {"Allow"} == {"Content-Type", "Content-Length", "X-Request-Id"}
    assert not reply.cookies
    assert not hasattr(reply.wsgi_request, "session")


def test_a_page_gets_browser_headers_and_a_csrf_check(clean_slate):
    client = Client(enforce_csrf_checks=True)

    assert set(client.get("/accounts/login/").headers) >= BROWSER_HEADERS
    assert client.post("/accounts/login/").status_code == 403
