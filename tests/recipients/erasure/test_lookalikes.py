"""An erasure finds an address however it is written, and never in a longer one."""

import pytest

from jobs.models import IdempotencyKey, Job, Window

BRIEN = "brien@example.com"
PUNCTUATION = "!#$%&'*+-/=?^_`{|}~"
LONGER = [
    *(f"o{mark}{BRIEN}" for mark in PUNCTUATION + "."),
    *(f"{mark}{BRIEN}" for mark in PUNCTUATION),
    *(BRIEN + more for more in ("pany", ".au", "-mail.net", ".рф", "ète.fr")),
]
ABOUT_OTHERS = [
    *(f"Write to {address} today" for address in LONGER),
    f"SRS0=a1=tt=shop.example={BRIEN}",
    f"'o'{BRIEN}'",
    f"'o''{BRIEN}'",
    f"o\\'{BRIEN}",
    f"O\u2019{BRIEN}",
    f"o&#39;{BRIEN}",
    f"o&amp;{BRIEN}",
    "https://shop.example/?email=o%27brien%40example.com",
    "https://shop.example/?email=o%2Fbrien%40example.com",
    f"https://shop.example/users/o'{BRIEN}",
]
ABOUT_THEM = [
    BRIEN.upper(),
    f"'{BRIEN}'",
    f"'{BRIEN} is unknown'",
    f"\u2018{BRIEN}\u2019",
    f"&#39;{BRIEN}&#39;",
    f"who='{BRIEN}'",
    f"['o'{BRIEN}','{BRIEN}']",
    f"`{BRIEN}` ",
    f"**{BRIEN}**",
    f"{{{BRIEN}}}",
    f"|Brien|{BRIEN}|",
    f'"Brien" <{BRIEN}>',
    f"Write to\n{BRIEN}.\nThanks",
    f"{BRIEN}-welcome",
    f"{BRIEN}まで",
    f"mailto:{BRIEN}?subject=Hi",
    f"email={BRIEN}",
    f"level=info order.owner={BRIEN}",
    "buyer=brien%40example.com&total=7",
    f"kim@example.com/{BRIEN}",
    f"/people/{BRIEN}",
    f"https://shop.example/{BRIEN}",
    f"https://shop.example/?a=1&amp;region={BRIEN}&b=2",
    "https://shop.example/?q=to%20brien%40example.com",
    "https://shop.example/?next=%2Fu%3Fe%3Dbrien%40example.com",
    "brien\\u0040example.com",
]


def erased_of(jobs):
    return [label for label, job in jobs.items() if Job.objects.get(id=job["jobId"]).redacted]


@pytest.mark.only_on("embedded")
def test_text_is_erased_only_if_it_mentions_that_very_address(test_api, erase):
    jobs = {text: test_api.send_email(text=text) for text in ABOUT_OTHERS + ABOUT_THEM}

    erase(BRIEN)

    assert erased_of(jobs) == ABOUT_THEM


@pytest.mark.both_setups
def test_mail_to_a_longer_address_is_left_alone_even_if_that_reads_as_a_mention(test_api, erase):
    addresses = [*LONGER, f"email={BRIEN}", f"/people/{BRIEN}", f"o%20{BRIEN}", f"{BRIEN}-x"]
    keys = {to: f"welcome-{to}" for to in addresses if to.isascii()}
    jobs = {to: test_api.send_email(to=to, idempotencyKey=keys.get(to)) for to in addresses}
    test_api.send_email(to=BRIEN, idempotencyKey=f"welcome-{BRIEN}")
    test_api.send_email(text=f"Ask '{BRIEN}'")

    assert erase(BRIEN)["jobs"] == 2

    assert erased_of(jobs) == []
    assert IdempotencyKey.objects.count() == len(keys)


def test_an_error_loses_only_that_address(test_api, worker, erase):
    test_api.send_email()
    worker.drain()
    Window.objects.update(last_error=f"451 <o'{BRIEN}> and '{BRIEN}'")

    erase(BRIEN)

    assert Window.objects.get().last_error == f"451 <o'{BRIEN}> and '[erased]'"


def test_an_address_with_punctuation_is_found_where_that_is_escaped(test_api, erase):
    for text in f"o'{BRIEN}", f"o&#39;{BRIEN}", f"o&#x27;{BRIEN}", "?to=o%27brien%40example.com", BRIEN:
        test_api.send_email(text=text)

    assert erase(f"o'{BRIEN}")["jobs"] == 4
