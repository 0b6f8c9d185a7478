import pytest

LOGO = {"filename": "logo.png", "content": "AAAA", "contentType": "image/png", "contentId": "logo"}


def test_the_inbox_lists_test_mail_and_webhooks(pages, test_api, receiver, worker):
    assert "The inbox is empty" in pages.get("inbox/").text
    email = test_api.send_email(subject="<Welcome>", cc=["bob@example.com", "eve@example.com"])["jobId"]
    webhook = test_api.send_webhook(url=f"{receiver.url}/in")["jobId"]
    worker.drain()

    page = pages.get("inbox/").text

    assert page.index(f"{receiver.url}/in") < page.index("&lt;Welcome&gt;")
    assert webhook not in pages.get("inbox/", before=webhook).text.partition("<tbody>")[2]
    assert "bob@example.com, eve@example.com" in pages.get(f"inbox/{email}/").text
    assert "order.paid" in pages.get(f"inbox/{webhook}/").text
    assert pages.get(f"inbox/{webhook}/preview/").status_code == 404


@pytest.mark.parametrize("section", ["inbox", "jobs"])
def test_a_preview_is_sandboxed_by_its_own_policy_and_shows_inline_images(pages, test_api, worker, section):
    job_id = test_api.send_email(body='<img src="cid:logo"><script>go()</script>', attachments=[LOGO])["jobId"]
    worker.drain()

    page, preview = pages.get(f"{section}/{job_id}/"), pages.get(f"{section}/{job_id}/preview/")

    assert "<script>go" not in page.text
    assert f'sandbox src="{pages.url(section)}/{job_id}/preview/"' in page.text
    assert '<img src="data:image/png;base64,AAAA">' in preview.text
    policy = set(preview["Content-Security-Policy"].split("; "))
    assert {"sandbox", "default-src 'none'", "img-src data:", "style-src 'unsafe-inline'"} <= policy


def test_the_list_refreshes_itself_from_its_own_url(pages):
    page = pages.get("inbox/", before="x", other="y")

    url = f"{page.request['PATH_INFO']}?before=x&amp;other=y"
    assert f'id="inbox" data-live hx-get="{url}" hx-trigger="every 3s" hx-select="#inbox"' in page.text
