"""A bounce that arrives later may quote the message, and every member and key reads it."""

import pytest

from tests.support.leaks import tables_with_plain

TOKEN = "k7f3a9c2e1"
LINK = f"https://shop.example/reset?token={TOKEN}"
HELP = "https://help.example/answer/81126"


@pytest.mark.only_on("embedded")
@pytest.mark.parametrize("kind", ["Permanent", "Transient"])
@pytest.mark.parametrize(
    ("sensitive", "reason", "shown"),
    [
        (False, f"554 5.7.1 {LINK} is listed: {HELP}", f"/reset?token=******** is listed: {HELP}"),
        (True, f"554 5.7.1 <ada1990@example.com> refuses {TOKEN}", "554 5.7.1 <ada1990@example.com> refuses ********"),
    ],
)
def test_a_bounce_does_not_quote_a_messages_token(api, resend, listen, send, post, kind, sensitive, reason, shown):
    email = send(listen(resend), to="ada1990@example.com", text=f"Open {LINK}", sensitive=sensitive)

    post(resend, resend.event("hard_bounce", email, bounce={"type": kind, "message": reason}))

    assert tables_with_plain(TOKEN) == set()
    assert shown in api.job(email.job_id)["recipients"][0]["detail"]
