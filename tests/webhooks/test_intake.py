"""No worker runs here, so no address is ever connected to."""

import pytest

from jobs.channels import CHANNELS

URL = "https://shop.example/in"


@pytest.fixture
def refusal(api, settings):
    settings.ALLOWED_NETWORKS = []

    def refusal(**fields):
        reply = api.post("/notifications/webhook", {"url": URL, "payload": {}} | fields)
        assert reply.status_code == 400, reply
        assert api.get("/notifications/jobs").data["data"] == []
        return reply.body["error"]

    return refusal


def test_a_private_address_or_plain_http_is_refused_with_the_setting_that_allows_it(refusal):
    hosts = ["127.0.0.1", "2130706433", "0x7f.1", "１２７。０。０。１", "[::ffff:10.0.0.1]", "shop.example@10.0.0.1"]

    for url in ["http://shop.example", *(f"https://{host}/in" for host in hosts)]:
        assert "NOTIFYKIT_ALLOWED_NETWORKS" in refusal(url=url), url


def test_a_malformed_url_is_refused(refusal):
    places = ["", "a b", "a..b", "a:0", "a:65536", "a:x", "[::1", "[:::]", "[1.1]", "%61", "a\\@b", "a/\r\nb", "x" * 64]

    for url in [None, 7, "", "shop.example", "ftp://a", URL + "x" * 8000, *(f"https://{place}" for place in places)]:
        assert refusal(url=url).startswith("url: "), url


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"headers": {"X-Shop": "東京"}}, "headers.X-Shop: must be ASCII"),
        ({"headers": {"X-Shop": "Hi\r\nBcc: x@mail.example"}}, "headers.X-Shop: must be ASCII text with no line break"),
        ({"headers": {"X Shop": "a"}}, "headers.X Shop: is not a valid header name"),
        ({"headers": {"X-Shop": 1}}, "headers.X-Shop: must be a string"),
        ({"headers": {"X-Shop": "a", "x-shop": "b"}}, "headers.X-Shop: is given twice"),
        ({"headers": {"HOST": "a"}}, "headers.HOST: is a signature or transport header"),
        ({"headers": {"Webhook-Id": "a"}}, "headers.Webhook-Id: is a signature or transport header"),
        ({"headers": {"X-Shop": "a" * 20_000}}, "headers: must be at most 16 KB"),
        ({"headers": ["X-Shop"]}, "headers: must be an object"),
        ({"headers": {"authorization": "a"}, "url": "https://a:b@shop.example"}, "url: must not hold a login"),
        ({"method": "TRACE"}, "method: must be one of"),
        ({"payload": "text"}, "payload: must be a JSON object or array"),
        ({"payload": None}, "payload: is required"),
    ],
)
def test_what_cannot_be_sent_is_refused_by_name(refusal, fields, error):
    assert refusal(**fields).startswith(error)


@pytest.mark.parametrize(
    ("url", "destination"),
    [
        ("HTTPS://Shop.Example/In?a", "https://shop.example:443"),
        ("https://Straße.example:8443", "https://xn--strae-oqa.example:8443"),
        ("http://order_service", "http://order_service:80"),
        ("https://[2606:4700:0::1111]/", "https://[2606:4700::1111]:443"),
    ],
)
def test_hosts_as_people_write_them_are_accepted_and_have_one_destination(api, url, destination):
    job_id = api.send_webhook(url=f" {url} ")["jobId"]

    assert api.job(job_id)["payload"]["url"] == url
    assert CHANNELS["webhook"].destination_named(url, None) == destination
