import re
from base64 import b64decode

import pytest

from tenants.models import CacheEntry
from tests.support.pages import form_on

FORM = {"subject": "For {{ name }}", "html": "<p>{{ name }}</p>\r\n{{ sum }}", "sample": '{"name": "<A>", "sum": 1.50}'}


def revision_in(page):
    return re.search(r'name="revision"(?: value="(\w*)")?', page.text)[1] or ""


def test_a_template_made_in_the_editor_is_the_apis_and_can_be_changed_and_deleted(pages, api):
    assert "No templates yet" in pages.get("templates/").text

    assert "For &lt;A&gt;" in pages.post("templates/new/", name="new", **FORM).text
    saved = api.get("/templates/new").data
    assert (saved["html"], saved["variables"]) == ("<p>{{ name }}</p>\n{{ sum }}", ["name", "sum"])

    revision = revision_in(pages.get("templates/new/edit/"))
    page = pages.post("templates/new/edit/", revision=revision, **FORM | {"subject": "Changed"})
    assert [template["subject"] for template in api.get("/templates").data["data"]] == ["Changed"]
    assert "No templates yet" in pages.post("templates/new/delete/", revision=revision_in(page)).text


def test_the_preview_saves_nothing_and_shows_its_html_only_in_its_users_sandbox(pages, make_pages, api):
    for path in "templates/preview/", "templates/new/":
        page = pages.post(path, name="draft", preview="1", **FORM).text
        assert "<p>&lt;A&gt;</p>" not in page

    frame = pages.get(source := re.search(r'templates/frame/[^"]+', page)[0])
    assert frame.text == "<p>&lt;A&gt;</p>\n1.50"
    assert frame["Content-Security-Policy"].startswith("sandbox")
    assert make_pages("other@example.com").get(source).text == ""
    assert api.get("/templates").data["data"] == []
    assert "variables.name: is missing" in pages.post("templates/preview/", **FORM | {"sample": ""}).text


@pytest.mark.parametrize(
    "bad", [{"name": "taken"}, {"name": "a/b"}, {"html": "{% if %}"}, {"sample": "{"}, {"sample": "[]"}]
)
def test_a_refusal_is_shown_beside_its_field(pages, api, bad):
    api.put("/templates/taken", {"subject": "Hi", "text": "Hi"})

    assert list(pages.post("templates/new/", **{"name": "welcome"} | FORM | bad).context["form"].errors) == list(bad)


def test_the_inbox_previews_an_email_from_a_template(pages, api, test_api, worker):
    api.put("/templates/welcome", {"subject": "Hi", "html": "<p>{{ name }}</p>"})
    fields = {"to": "ada@example.com", "template": "welcome", "variables": {"name": "Ada"}}
    job_id = test_api.post("/notifications/email", fields).data["jobId"]
    worker.drain()

    assert pages.get(f"inbox/{job_id}/preview/").text == "<p>Ada</p>"


@pytest.mark.both_setups
def test_an_erasure_clears_sample_variables_that_name_the_person(pages, api):
    pages.post("templates/new/", name="welcome", **FORM | {"sample": '{"name": "kim@example.com"}'})
    assert "kim@example.com" in pages.get("templates/welcome/edit/").text

    api.post("/erasures", {"email": "kim@example.com"})

    assert "kim@example.com" not in pages.get("templates/welcome/edit/").text


def test_a_preview_cannot_be_read_from_the_database_or_without_its_page(pages):
    pages.post("templates/preview/", **FORM | {"sample": '{"name": "kim@example.com", "sum": 1}'})

    assert {b"kim@" in b64decode(entry.value) for entry in CacheEntry.objects.all()} == {False}
    assert [pages.get(f"templates/frame/?key={key}").text for key in ("", "é", "A" * 43 + "=")] == ["", "", ""]


@pytest.mark.parametrize("theirs", [{"subject": "Theirs"}, {"sample": '{"name": "Theirs", "sum": 1}'}])
def test_an_editor_does_not_overwrite_what_was_saved_since_it_was_opened(pages, api, theirs):
    opened = revision_in(pages.post("templates/new/", name="welcome", **FORM))
    for _ in range(2):  # The same change again undoes nothing.
        assert "Saved." in pages.post("templates/welcome/edit/", revision=opened, **FORM | theirs).text

    assert "was not deleted" in pages.post("templates/welcome/delete/", revision=opened).text
    refused = pages.post("templates/welcome/edit/", revision=opened, **FORM | {"text": "Mine"})

    assert [word in refused.text for word in ("Not saved", "Theirs", "Mine</textarea>")] == [True] * 3
    assert api.get("/templates/welcome").data["text"] == ""
    pages.post("templates/welcome/edit/", revision=revision_in(refused), **FORM | {"text": "Mine"})
    assert api.get("/templates/welcome").data["text"] == "Mine"


def test_an_editor_keeps_its_text_when_the_template_has_been_deleted(pages, api):
    opened = revision_in(pages.post("templates/new/", name="welcome", **FORM))
    api.delete("/templates/welcome")

    refused = pages.post("templates/welcome/edit/", revision=opened, **FORM | {"text": "Mine"})

    assert ("was deleted after" in refused.text, "Mine</textarea>" in refused.text) == (True, True)
    assert api.get("/templates/welcome").status_code == pages.get("templates/welcome/edit/").status_code == 404
    pages.post("templates/welcome/edit/", revision=revision_in(refused), **FORM | {"text": "Mine"})
    assert api.get("/templates/welcome").data["text"] == "Mine"


def test_the_starter_has_an_unsubscribe_link_in_marketing_mail_and_works_in_other_mail(pages, test_api):
    pages.post("templates/new/", name="welcome", **pages.get("templates/new/").context["form"].initial)

    for marketing in True, False:
        fields = {"to": "ada@example.com", "template": "welcome", "variables": {"name": "Ada"}, "marketing": marketing}
        job_id = test_api.post("/notifications/email", fields).data["jobId"]
        assert ("Unsubscribe</a>" in test_api.job(job_id)["payload"]["body"]) == marketing


GERMAN = {"language-1-locale": "de_ch", "language-1-subject": "Grüezi {{ name }}"}


def test_a_language_is_added_previewed_and_removed(pages, api):
    page = pages.post("templates/new/", name="welcome", layout="default", **FORM | GERMAN)

    saved = api.get("/templates/welcome").data
    assert (saved["layout"], saved["locales"]) == ("default", {"de-CH": {"subject": "Grüezi {{ name }}"}})
    assert 'name="language-2-locale"' in page.text
    assert "Grüezi &lt;A&gt;" in pages.post("templates/preview/", preview_locale="de-CH", **FORM | GERMAN).text
    pages.post("templates/welcome/edit/", revision=revision_in(page), **FORM | dict.fromkeys(GERMAN, ""))
    assert api.get("/templates/welcome").data["locales"] == {}


@pytest.mark.parametrize(
    "bad", [{"language-1-locale": ""}, {"language-1-locale": "Swiss"}, {"language-1-html": "{{"}, {"layout": "gone"}]
)
def test_a_refused_language_or_layout_is_shown_beside_its_field(pages, bad):
    page = pages.post("templates/new/", name="welcome", **FORM | GERMAN | bad)

    assert list(page.context["form"].errors) == list(bad)


@pytest.mark.parametrize("section", ["templates", "layouts"])
def test_an_earlier_version_is_restored_unless_that_would_undo_a_newer_change(pages, api, section):
    def put(word, **fields):
        subject = {"subject": "Hi"} if section == "templates" else {}
        return api.put(f"/{section}/a", {"text": word + " {{ content }}", **subject, **fields}).data

    first = put("First", locales={"de": {"text": "Erste {{ content }}"}})
    put("Second")
    link = re.search(r'href="([^"]+\?version=[^"]+)', pages.get(f"{section}/a/edit/").text)[1]
    opened = pages.get(link).context["form"].initial
    put("Third")

    assert "Not saved" in pages.post(link, **opened).text
    pages.post(link, **pages.get(link).context["form"].initial)
    assert api.get(f"/{section}/a").data | {"updatedAt": ""} == first | {"updatedAt": ""}
    assert pages.get(f"{section}/a/edit/", version="gone").status_code == 404


def test_changing_a_layout_needs_access_to_content(make_pages, api):
    member, stored = make_pages("member@example.com", role="member"), api.get("/layouts/default").data
    revision = revision_in(member.get("layouts/default/edit/"))

    for path in "new/", "default/edit/", "default/delete/":
        assert member.post(f"layouts/{path}", name="a", html="{{ content }}", revision=revision).status_code == 403
    assert api.get("/layouts/default").data == stored


def test_an_erasure_clears_a_layouts_sample_variables(pages, api):
    page = pages.post("layouts/new/", name="brand", html="{{ content }}", sample='{"name": "kim@example.com"}')
    assert "kim@example.com" in page.text

    api.post("/erasures", {"email": "kim@example.com"})

    assert "kim@example.com" not in pages.get("layouts/brand/edit/").text


EVERY_CHANNEL = {
    "subject": "Hi",
    "text": "Hi",
    "sms": {"text": "{{ who }} replied"},
    "push": {"title": "{% if who %}\nNew reply{% endif %}", "url": "{{ link }}"},
    "chat": {"text": "Chat with {{ who }}"},
    "feed": {"body": "Feed of {{ who }}"},
    "locales": {"de": {"sms": {"text": "{{ who }} hat geantwortet"}, "subject": "Hallo"}},
}


def test_saving_or_restoring_keeps_every_channels_parts(pages, api):
    first = api.put("/templates/a", EVERY_CHANNEL).data | {"updatedAt": ""}
    opened = pages.get("templates/a/edit/")
    assert 'class="notice bad" role="status"' not in opened.text  # The sample suits every channel, links included.

    pages.post("templates/a/edit/", **form_on(opened) | {"subject": "Hello"})
    assert api.get("/templates/a").data | {"updatedAt": ""} == first | {"subject": "Hello"}

    page = pages.post("templates/a/edit/", **form_on(pages.get("templates/a/edit/")) | {"with-sms": ""})
    saved = api.get("/templates/a").data
    assert ("sms" in saved, "chat" in saved, saved["locales"]) == (False, True, {"de": {"subject": "Hallo"}})

    oldest = re.findall(r'href="([^"]+\?version=[^"]+)', page.text)[-1]
    pages.post(oldest, **form_on(pages.get(oldest)))
    assert api.get("/templates/a").data | {"updatedAt": ""} == first


def test_a_template_may_have_one_channel_alone_and_is_then_no_campaigns(pages, api):
    starter = form_on(pages.get("templates/new/")) | {"name": "code", "with-email": ""}
    assert "Choose at least one channel" in pages.post("templates/new/", **starter).text
    assert list(pages.post("templates/new/", **starter | {"with-sms": "on"}).context["form"].errors) == ["sms.text"]

    pages.post("templates/new/", **starter | {"with-sms": "on", "sms.text": "Hi {{ name }}"})

    rendered = api.post("/templates/code/preview", {"variables": {"name": "Ada"}}).data
    assert (rendered["subject"], rendered["sms"]["text"], rendered["sms"]["segments"]) == ("", "Hi Ada", 1)
    assert [channels for _, channels in pages.get("templates/").context["rows"]] == [["sms"]]
    assert pages.get("campaigns/upload/").context["templates"] == []


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        ({"sms.text": "{{"}, "sms.text"),
        ({"push.url": "/inbox"}, "push.title"),
        ({"sms.text": "Hi", "language-1-sms.text": "{% if %}"}, "language-1-sms.text"),
        ({"with-chat": "on", "language-1-chat.text": "Hallo"}, "language-1-chat.text"),
    ],
)
def test_another_channels_error_is_beside_its_field_in_a_save_and_in_a_preview(pages, bad, field):
    assert list(pages.post("templates/new/", name="welcome", **FORM | GERMAN | bad).context["form"].errors) == [field]
    assert f'data-beside="{field}"' in pages.post("templates/preview/", **FORM | GERMAN | bad).text


def test_each_channel_is_previewed_in_the_chosen_language_even_if_another_cannot_be(pages):
    parts = {"sms.text": "Hi", "language-1-sms.text": "Grüß {{ name }}", "chat.text": "{{ unknown }}"}

    page = pages.post("templates/preview/", preview_locale="de-CH", **FORM | GERMAN | parts).text

    assert [text in page for text in ("Grüezi &lt;A&gt;", "Grüß &lt;A&gt;", "variables.unknown")] == [True] * 3


def test_a_stale_editor_shows_the_newer_versions_other_channels(pages, api):
    opened = revision_in(pages.post("templates/new/", name="welcome", **FORM))
    api.put("/templates/welcome", {"sms": {"text": "Theirs"}})

    refused = pages.post("templates/welcome/edit/", revision=opened, **FORM)

    assert refused.context["newer_sources"] == [("SMS text ", "Theirs")]
