import gzip
import re

import pytest
from django.conf import settings

pytestmark = pytest.mark.usefixtures("clean_slate")


def test_the_script_is_under_15_kb_gzipped_and_open_to_any_origin(client):
    reply = client.get("/widget.js", headers={"Accept-Encoding": "gzip"})

    assert len(reply.content) < 15_000
    assert b'customElements.define("notifykit-feed"' in gzip.decompress(reply.content)
    assert reply["Content-Type"] == "text/javascript; charset=utf-8"
    assert reply["Access-Control-Allow-Origin"] == "*"
    assert not reply.cookies


def test_browsers_keep_it_for_five_minutes_and_then_ask_whether_it_changed(client):
    first = client.get("/widget.js", headers={"Accept-Encoding": "gzip"})
    again = client.get("/widget.js", headers={"Accept-Encoding": "gzip", "If-None-Match": first["ETag"]})

    assert again.status_code == 304
    assert first["Cache-Control"] == again["Cache-Control"] == "public, max-age=300"


def test_every_word_is_in_each_language_of_the_preference_page(client):
    script = client.get("/widget.js").text
    languages = re.findall(r"\w+", re.search(r"LANGUAGES = \[(.*)\]", script)[1])
    words = re.findall(r'"(.*)"', re.search(r"WORDS = \{(.*?)\};", script, re.DOTALL)[1])

    assert set(languages) == dict(settings.LANGUAGES).keys()
    assert {len(translations.split("|")) for translations in words} == {len(languages)}
